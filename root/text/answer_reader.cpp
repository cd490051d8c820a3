#include "root/text/answer_reader.h"

#include <algorithm>
#include <utility>

#include "root/text/json_scanner.h"
#include "root/text/markers.h"
#include "root/text/stop_strings.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

using Kind = AnswerDelta::Kind;

/// Makes one kind of text valid UTF-8, and keeps the white space beside markers out of it.
class Channel {
 public:
  explicit Channel(bool marker_may_follow) : marker_may_follow_(marker_may_follow) {}

  std::string push(std::string_view bytes) {
    std::string ready;
    for (const char byte : bytes) {
      if (after_marker_ && is_json_space(byte)) continue;
      after_marker_ = false;
      space_ += byte;
      if (!marker_may_follow_ || !is_json_space(byte)) ready += std::exchange(space_, {});
    }
    return utf8_.push(ready);
  }

  void drop_space() {
    space_.clear();
    after_marker_ = true;
  }

  std::string flush() { return utf8_.finish() + std::exchange(space_, {}); }

 private:
  bool marker_may_follow_;
  bool after_marker_ = false;
  std::string space_;
  Utf8Stream utf8_;
};

/// Holds text for as long as it may become one of several patterns.
class Expectation {
 public:
  Expectation() = default;
  explicit Expectation(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {
    for (size_t index = 0; index < patterns_.size(); ++index) candidates_.push_back({index, 0});
  }

  /// The index of the pattern that this byte completes.
  std::optional<size_t> push(char byte) {
    held_ += byte;
    std::vector<Candidate> left;
    for (const auto& [index, matched] : candidates_) {
      const std::optional<size_t> more = match_pattern(patterns_[index], matched, byte);
      if (more == patterns_[index].size()) return index;
      if (more) left.push_back({index, *more});
    }
    candidates_ = std::move(left);
    return std::nullopt;
  }

  [[nodiscard]] bool failed() const { return candidates_.empty(); }
  [[nodiscard]] const std::string& held() const { return held_; }

 private:
  struct Candidate {
    size_t index;
    size_t matched;
  };

  std::vector<std::string> patterns_;
  std::vector<Candidate> candidates_;
  std::string held_;
};

}  // namespace

class AnswerReader::Parser {
 public:
  Parser(const AnswerFormat& format, const std::vector<std::string>& stops, const Vocabulary& vocabulary,
         LeadingSpace leading_space)
      : vocabulary_(vocabulary),
        spelling_(call_spelling(format.syntax)),
        has_schema_(format.schema.has_value()),
        drops_space_(leading_space == LeadingSpace::Drop && vocabulary.sentence_piece),
        stops_(stops),
        content_(format.may_call()) {
    if (format.may_call()) {
      for (const Tool& tool : format.tools) names_.push_back(tool.name);
    }
    if (has_schema_) content_.drop_space();
    reasoning_.drop_space();
    if (format.reasoning == Reasoning::MayOpen) expect(Place::Start, {std::string(" ").append(kThinkOpen)});
    if (format.reasoning == Reasoning::None) start_body();
  }

  std::vector<AnswerDelta> push(Token token) {
    std::string_view text = text_of(token);
    if (!text.empty() && std::exchange(drops_space_, false) && text[0] == ' ') text.remove_prefix(1);
    read(text);
    return std::exchange(deltas_, {});
  }

  std::vector<AnswerDelta> finish() {
    if (place_ == Place::Start) give_up();
    if (place_ == Place::Opening && !expected_.held().contains(spelling_.trigger)) give_up();
    if (place_ == Place::Reasoning) write(Kind::Reasoning, reasoning_.push(kThinkClose.substr(0, matched_)));
    if (place_ == Place::Content) write_content(std::string_view(spelling_.trigger).substr(0, matched_));
    write(Kind::Reasoning, reasoning_.flush());
    write(Kind::CallArguments, arguments_.finish());
    write(Kind::Content, content_.push(stops_.flush()));
    write(Kind::Content, content_.flush());
    return std::exchange(deltas_, {});
  }

  [[nodiscard]] bool stopped() const { return stops_.stopped(); }
  [[nodiscard]] size_t calls() const { return calls_; }

 private:
  enum class Place : uint8_t {
    Reasoning,
    Content,
    Arguments,
    // The rest expect patterns.
    Start,
    Opening,
    BeforeCall,
    AfterArguments,
  };

  [[nodiscard]] std::string_view text_of(Token token) const {
    if (token >= vocabulary_.tokens.size() || std::ranges::contains(vocabulary_.end_tokens, token)) return {};
    const TokenEntry& entry = vocabulary_.tokens[token];
    const bool hidden = entry.kind == TokenKind::Unused || (entry.kind == TokenKind::Control && !awaits(entry.text));
    return hidden ? std::string_view() : entry.text;
  }

  [[nodiscard]] bool awaits(std::string_view marker) const {
    if (!std::ranges::contains(kMarkers, marker)) return false;
    if (place_ == Place::Reasoning) return marker == kThinkClose;
    if (place_ == Place::AfterArguments) return spelling_.after_arguments.ends_with(marker);
    if (place_ == Place::Start && marker == kThinkOpen) return true;
    if (names_.empty() || place_ == Place::Arguments) return false;
    return marker == spelling_.trigger || (place_ != Place::Content && spelling_.before_arguments.starts_with(marker));
  }

  void read(std::string_view text) {
    for (const char byte : text) {
      if (stopped()) return;
      if (place_ == Place::Reasoning) {
        read_reasoning(byte);
      } else if (place_ == Place::Content) {
        read_content(byte);
      } else if (place_ == Place::Arguments) {
        read_arguments(byte);
      } else {
        read_expected(byte);
      }
    }
  }

  /// Moves the search for a marker on, and returns the text that has turned out to be no part of it.
  std::string pass_over(std::string_view marker, char byte) {
    std::string text = std::string(marker.substr(0, matched_)) + byte;
    matched_ = seek_marker(marker, matched_, byte);
    text.resize(text.size() - matched_);
    return text;
  }

  void read_reasoning(char byte) {
    write(Kind::Reasoning, reasoning_.push(pass_over(kThinkClose, byte)));
    if (matched_ < kThinkClose.size()) return;
    reasoning_.drop_space();
    write(Kind::Reasoning, reasoning_.flush());
    content_.drop_space();
    start_body();
  }

  void read_content(char byte) {
    // Inside a JSON answer a trigger is only part of a string.
    if (names_.empty() || has_schema_) return write_content({&byte, 1});
    write_content(pass_over(spelling_.trigger, byte));
    if (matched_ < spelling_.trigger.size()) return;
    write(Kind::Content, content_.push(stops_.flush()));
    content_.drop_space();
    write(Kind::Content, content_.flush());
    expect(Place::BeforeCall, heads(spelling_.list_open));
  }

  void read_arguments(char byte) {
    scanner_.push(byte);
    write(Kind::CallArguments, arguments_.push({&byte, 1}));
    if (scanner_.depth() > 0) return;
    if (spelling_.after_arguments.empty()) return end_call();
    expect(Place::AfterArguments, {spelling_.after_arguments});
  }

  void read_expected(char byte) {
    const std::optional<size_t> found = expected_.push(byte);
    if (!found) {
      if (expected_.failed()) give_up();
    } else if (place_ == Place::Start) {
      place_ = Place::Reasoning;
    } else if (place_ == Place::AfterArguments) {
      end_call();
    } else if (place_ == Place::BeforeCall && *found == names_.size()) {
      place_ = Place::Content;
    } else {
      start_call(names_[*found % names_.size()]);
    }
  }

  /// For each tool, a pattern from `lead` to the brace that opens its arguments.
  [[nodiscard]] std::vector<std::string> heads(const std::string& lead, std::vector<std::string> patterns = {}) const {
    for (const std::string& name : names_) {
      patterns.push_back(lead + spelling_.opening + spelling_.before_name);
      patterns.back().append(name).append(spelling_.before_arguments).append("{");
    }
    return patterns;
  }

  void expect(Place place, std::vector<std::string> patterns) {
    place_ = patterns.empty() ? Place::Content : place;
    expected_ = Expectation(std::move(patterns));
    matched_ = 0;
  }

  /// Reads what was held as the text that it is.
  void give_up() {
    const Expectation failed = std::exchange(expected_, {});
    if (place_ == Place::Start) {
      start_body();
    } else {
      place_ = Place::Content;
    }
    read(failed.held());
  }

  void start_body() {
    std::vector<std::string> patterns;
    if (spelling_.may_be_bare) patterns = heads("");
    if (has_schema_) patterns = heads(' ' + spelling_.trigger + spelling_.list_open, std::move(patterns));
    expect(Place::Opening, std::move(patterns));
  }

  void start_call(const std::string& name) {
    deltas_.push_back({Kind::CallStart, name, calls_++});
    content_.drop_space();
    place_ = Place::Arguments;
    read_arguments('{');
  }

  void end_call() {
    if (spelling_.separator.empty()) return expect(Place::Content, {});
    std::vector<std::string> patterns = heads(spelling_.separator);
    if (!spelling_.list_close.empty()) patterns.push_back(spelling_.list_close);
    expect(Place::BeforeCall, std::move(patterns));
  }

  void write_content(std::string_view text) {
    for (const char byte : text) {
      if (!stopped()) write(Kind::Content, content_.push(stops_.push(byte)));
    }
  }

  void write(Kind kind, const std::string& text) {
    if (text.empty()) return;
    if (deltas_.empty() || deltas_.back().kind != kind) {
      deltas_.push_back({kind, "", kind == Kind::CallArguments ? calls_ - 1 : 0});
    }
    deltas_.back().text += text;
  }

  const Vocabulary& vocabulary_;
  CallSpelling spelling_;
  /// Empty if no tool may be called.
  std::vector<std::string> names_;
  bool has_schema_;
  bool drops_space_;

  Place place_ = Place::Reasoning;
  Expectation expected_;
  /// How much of the marker that ends the reasoning or the content is held.
  size_t matched_ = 0;
  JsonScanner scanner_;
  size_t calls_ = 0;

  StopStrings stops_;
  Channel content_;
  Channel reasoning_{true};
  Utf8Stream arguments_;
  std::vector<AnswerDelta> deltas_;
};

AnswerReader::AnswerReader(const AnswerFormat& format, const std::vector<std::string>& stops,
                           const Vocabulary& vocabulary, LeadingSpace leading_space)
    : parser_(std::make_unique<Parser>(format, stops, vocabulary, leading_space)) {}
AnswerReader::AnswerReader(AnswerReader&&) noexcept = default;
AnswerReader& AnswerReader::operator=(AnswerReader&&) noexcept = default;
AnswerReader::~AnswerReader() = default;

std::vector<AnswerDelta> AnswerReader::push(Token token) { return parser_->push(token); }
std::vector<AnswerDelta> AnswerReader::finish() { return parser_->finish(); }
bool AnswerReader::stopped() const { return parser_->stopped(); }
size_t AnswerReader::calls() const { return parser_->calls(); }

}  // namespace dllama
