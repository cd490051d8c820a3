#include "root/text/jinja/lexer.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

#include "common/system/error.h"
#include "root/text/jinja/text.h"
#include "root/text/utf8.h"

namespace dllama::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_in_name(char byte) {
  return is_digit(byte) || byte == '_' || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

class Lexer {
 public:
  Lexer(std::string_view source, size_t& line) : source_(source), line_(line) {}

  std::vector<Lexeme> run() && {
    while (at_ < source_.size()) {
      const size_t tag = next_tag(at_);
      read_text(tag);
      if (tag < source_.size()) read_tag();
    }
    add(LexemeKind::End, "the end");
    return std::move(lexemes_);
  }

 private:
  [[nodiscard]] char byte(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  [[nodiscard]] bool has_sign(size_t at) const { return byte(at) == '-' || byte(at) == '+'; }
  [[nodiscard]] size_t after_spaces(size_t at) const {
    return source_.size() - left_stripped(source_.substr(at)).size();
  }

  void add(LexemeKind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  std::string_view advance_to(size_t end) {
    const std::string_view passed = source_.substr(at_, end - at_);
    line_ += std::ranges::count(passed, '\n');
    at_ += passed.size();
    return passed;
  }

  [[nodiscard]] size_t next_tag(size_t from) const {
    for (size_t at = source_.find('{', from); at != kNowhere; at = source_.find('{', at + 1)) {
      if (byte(at + 1) == '{' || byte(at + 1) == '%' || byte(at + 1) == '#') return at;
    }
    return source_.size();
  }

  /// Where the tag's content starts.
  [[nodiscard]] size_t inside(size_t tag) const { return tag + (has_sign(tag + 2) ? 3 : 2); }

  /// If the tag is {% word %}, where its closing mark starts.
  [[nodiscard]] size_t end_of_lone_word(size_t tag, std::string_view word) const {
    if (byte(tag + 1) != '%') return kNowhere;
    const size_t start = after_spaces(inside(tag));
    if (source_.substr(start, word.size()) != word) return kNowhere;
    const size_t end = after_spaces(start + word.size());
    return source_.substr(end + (has_sign(end) ? 1 : 0), 2) == "%}" ? end : kNowhere;
  }

  void read_text(size_t tag) {
    const bool starts_line = at_ == 0 || byte(at_ - 1) == '\n';
    std::string_view text = advance_to(tag);
    if (byte(tag + 2) == '-') {
      text = right_stripped(text);
    } else if (tag < source_.size() && byte(tag + 1) != '{' && byte(tag + 2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && left_stripped(text.substr(last_line)).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) add(LexemeKind::Text, text);
  }

  /// Passes a closing mark with its sign, and the white space that it takes.
  void close_tag(size_t mark, bool trims_newline) {
    size_t end = mark + (has_sign(mark) ? 3 : 2);
    if (byte(mark) == '-') end = after_spaces(end);
    if (!has_sign(mark) && trims_newline && byte(end) == '\n') ++end;
    advance_to(end);
  }

  void read_tag() {
    if (const size_t mark = end_of_lone_word(at_, "raw"); mark != kNowhere) return read_raw(mark);
    const char kind = byte(at_ + 1);
    advance_to(inside(at_));
    if (kind == '#') {
      const size_t end = source_.find("#}", at_);
      if (end == kNowhere) throw Error("a comment is not closed");
      return close_tag(end > at_ && has_sign(end - 1) ? end - 1 : end, true);
    }
    const std::string_view close = kind == '{' ? "}}" : "%}";
    add(kind == '{' ? LexemeKind::OutputStart : LexemeKind::BlockStart, "a tag");
    for (open_braces_ = 0;; read_lexeme()) {
      advance_to(after_spaces(at_));
      if (at_ == source_.size()) throw Error("a tag lacks its {}", close);
      if (open_braces_ <= 0 && source_.substr(at_ + (has_sign(at_) ? 1 : 0), 2) == close) break;
    }
    add(LexemeKind::TagEnd, close);
    close_tag(at_, kind == '%');
  }

  void read_raw(size_t mark) {
    close_tag(mark, false);
    for (size_t tag = next_tag(at_); tag < source_.size(); tag = next_tag(tag + 1)) {
      if (const size_t end = end_of_lone_word(tag, "endraw"); end != kNowhere) {
        read_text(tag);
        return close_tag(end, true);
      }
    }
    throw Error("'raw' lacks its 'endraw'");
  }

  void read_lexeme() {
    const char first = byte(at_);
    if (first == '"' || first == '\'') return read_string();
    if (is_digit(first)) return read_number();
    if (is_in_name(first)) {
      size_t end = at_;
      while (is_in_name(byte(end))) ++end;
      if (end - at_ > kLongestName) throw Error("a name is longer than {} bytes", kLongestName);
      return add(LexemeKind::Name, advance_to(end));
    }
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (source_.substr(at_, 2) == sign) return add(LexemeKind::Sign, advance_to(at_ + 2));
    }
    if (first == '{') ++open_braces_;
    if (first == '}') --open_braces_;
    add(LexemeKind::Sign, advance_to(at_ + character_at(source_, at_).size()));
  }

  void read_number() {
    const auto after_digits = [&](size_t at) {
      while (is_digit(byte(at))) ++at;
      return at;
    };
    size_t end = after_digits(at_);
    // In `a.0.1` the numbers are indices.
    if (byte(at_ - 1) != '.') {
      if (byte(end) == '.' && is_digit(byte(end + 1))) end = after_digits(end + 1);
      const size_t exponent = end + (has_sign(end + 1) ? 2 : 1);
      if ((byte(end) == 'e' || byte(end) == 'E') && is_digit(byte(exponent))) end = after_digits(exponent);
    }
    add(LexemeKind::Number, advance_to(end));
  }

  void read_string() {
    std::string text;
    size_t at = at_ + 1;
    while (byte(at) != byte(at_)) {
      if (at >= source_.size()) throw Error("a string is not closed");
      if (byte(at) == '\\') {
        at = read_escape(at + 1, text);
      } else {
        text += byte(at++);
      }
    }
    add(LexemeKind::String, text);
    advance_to(at + 1);
  }

  /// `at` is after the backslash. Returns where the escape ends.
  size_t read_escape(size_t at, std::string& text) const {
    if (byte(at) == '\n') return at + 1;
    if (const size_t place = std::string_view("\\'\"abfnrtv0").find(byte(at)); place != kNowhere) {
      text += "\\'\"\a\b\f\n\r\t\v"[place];
      return at + 1;
    }
    const size_t form = std::string_view("xuU").find(byte(at));
    if (form == kNowhere) {
      text += '\\';
      return at;
    }
    const size_t size = size_t{2} << form;
    const std::string_view digits = source_.substr(at + 1, size);
    utf8proc_int32_t code = -1;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (std::cmp_not_equal(end - digits.data(), size) || !utf8proc_codepoint_valid(code)) {
      throw Error("a \\{} escape names no character", byte(at));
    }
    text += to_utf8(code);
    return at + 1 + size;
  }

  std::string_view source_;
  size_t& line_;
  size_t at_ = 0;
  int open_braces_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, size_t& line) {
  std::string normal = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (normal.ends_with('\n')) normal.pop_back();
  return Lexer(normal, line).run();
}

}  // namespace dllama::jinja
