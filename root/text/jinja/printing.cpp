#include "root/text/jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "common/system/error.h"
#include "root/text/jinja/operators.h"
#include "root/text/utf8.h"

namespace dllama::jinja {
namespace {

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/// JSON and Python's repr() differ only in how they spell scalars.
class Printer {
 public:
  Printer(const JsonStyle& style, bool json) : style_(style), json_(json) {}

  Value print(const Value& value) && {
    write(value, 0);
    return std::move(out_);
  }

 private:
  void write(const Value& value, size_t depth) {
    spend();
    if (value.is<MarkedText>()) return write_string(value.string().text());
    if (value.is<List>()) {
      return write_items("[", value.list(), "]", depth, [&](const Value& item) { write(item, depth + 1); });
    }
    if (!value.is<Dict>()) return append(out_, scalar(value));
    std::vector<Dict::Entry> entries = value.dict().entries();
    if (style_.sorts_keys) {
      std::ranges::stable_sort(entries, is_less, &Dict::Entry::first);
    }
    write_items("{", entries, "}", depth, [&](const Dict::Entry& entry) {
      write(json_ && !entry.first.is<MarkedText>() ? Value::plain(scalar(entry.first)) : entry.first, depth + 1);
      append(out_, style_.key_separator);
      write(entry.second, depth + 1);
    });
  }

  template <class Items, class WriteItem>
  void write_items(std::string_view open, const Items& items, std::string_view close, size_t depth,
                   const WriteItem& write_item) {
    append(out_, open);
    for (const auto& item : items) {
      if (&item != items.data()) append(out_, style_.item_separator);
      start_line(depth + 1);
      write_item(item);
    }
    if (!items.empty()) start_line(depth);
    append(out_, close);
  }

  void start_line(size_t depth) {
    if (!style_.indent) return;
    append(out_, "\n");
    for (size_t level = 0; level < depth; ++level) append(out_, *style_.indent);
  }

  [[nodiscard]] std::string scalar(const Value& value) const {
    if (value.is<None>()) return json_ ? "null" : "None";
    if (value.is<bool>()) return value.is_true() ? (json_ ? "true" : "True") : (json_ ? "false" : "False");
    if (value.is<int64_t>()) return std::to_string(value.integer());
    if (value.is<double>()) {
      const double number = value.number();
      if (std::isnan(number)) return json_ ? "NaN" : "nan";
      if (json_ && std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
      const std::string text = fmt::format("{}", number);
      return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
    }
    if (json_) throw Error("{} cannot be written as JSON", value.kind());
    return value.is<Undefined>() ? "Undefined" : fmt::format("<{}>", value.kind());
  }

  void write_string(std::string_view text) {
    const auto has = [&](char byte) { return text.contains(byte); };
    const std::string_view quote = json_ || (has('\'') && !has('"')) ? "\"" : "'";
    append(out_, quote);
    while (!text.empty()) {
      const Character character = first_character(text);
      const std::string escaped = escape(character.code.value_or(U'\uFFFD'), quote[0]);
      append(out_, escaped.empty() ? text.substr(0, character.size) : escaped);
      text.remove_prefix(character.size);
    }
    append(out_, quote);
  }

  /// Empty for a character that stands for itself.
  [[nodiscard]] std::string escape(uint32_t code, char quote) const {
    if (code == '\\' || code == static_cast<uint32_t>(quote)) return {'\\', static_cast<char>(code)};
    if (code < ' ') {
      const size_t place = std::string_view(json_ ? "\n\r\t\b\f" : "\n\r\t").find(static_cast<char>(code));
      if (place != std::string_view::npos) return {'\\', "nrtbf"[place]};
    }
    if (json_ ? code >= ' ' && (code < 0x7F || !style_.ensures_ascii) : is_printable(code)) return {};
    if (!json_ && code <= 0xFF) return fmt::format("\\x{:02x}", code);
    if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
    if (!json_) return fmt::format("\\U{:08x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10U), 0xDC00 + (code & 0x3FFU));
  }

  const JsonStyle& style_;
  bool json_;
  MarkedText out_;
};

}  // namespace

Value to_string(const Value& value) {
  if (value.is<MarkedText>()) return value;
  if (value.is<Undefined>()) return MarkedText();
  return Printer({}, false).print(value);
}

Value to_json(const Value& value, const JsonStyle& style) { return Printer(style, true).print(value); }

}  // namespace dllama::jinja
