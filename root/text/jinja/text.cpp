#include "root/text/jinja/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <unordered_set>

#include "common/system/error.h"
#include "root/text/jinja/operators.h"
#include "root/text/jinja/printing.h"
#include "root/text/utf8.h"

namespace dllama::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

utf8proc_int32_t code_of(std::string_view character) {
  return static_cast<utf8proc_int32_t>(first_character(character).code.value_or(U'\uFFFD'));
}

bool is_space(std::string_view character) {
  const utf8proc_property_t& property = *utf8proc_get_property(code_of(character));
  return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

template <class Test>
std::string_view without_leading(std::string_view text, const Test& test) {
  while (!text.empty() && test(character_at(text, 0))) text.remove_prefix(character_at(text, 0).size());
  return text;
}

template <class Test>
std::string_view without_trailing(std::string_view text, const Test& test) {
  while (!text.empty()) {
    size_t start = text.size() - 1;
    while (start > 0 && is_continuation(text[start])) --start;
    if (!test(text.substr(start))) break;
    text = text.substr(0, start);
  }
  return text;
}

/// `part` is a view into the text.
Value part_of(const MarkedText& text, std::string_view part) {
  return substring(text, part.data() - text.text().data(), part.size());
}

Value strip(const MarkedText& text, std::string_view name, const Value& characters) {
  const Value list = characters.is<None>() ? Value(List()) : items_of(characters);
  std::unordered_set<std::string_view> set;
  for (const Value& character : list.list()) set.insert(character.string().text());
  const auto goes = [&](std::string_view character) {
    spend(character.size());
    return characters.is<None>() ? is_space(character) : set.contains(character);
  };
  std::string_view kept = text.text();
  if (name != "rstrip") kept = without_leading(kept, goes);
  if (name != "lstrip") kept = without_trailing(kept, goes);
  return part_of(text, kept);
}

/// A negative count of cuts means all.
List split_at_spaces(const MarkedText& text, int64_t cuts) {
  spend(text.size());
  List parts;
  for (std::string_view rest = left_stripped(text.text()); !rest.empty();) {
    const bool is_last = std::cmp_equal(parts.size(), cuts);
    const std::string_view after =
        without_leading(rest, [&](std::string_view character) { return is_last || !is_space(character); });
    append(parts, part_of(text, rest.substr(0, rest.size() - after.size())));
    rest = left_stripped(after);
  }
  return parts;
}

/// Calls visit(start, size) for each piece between separators.
template <class Visit>
void for_each_piece(const MarkedText& text, const MarkedText& separator, int64_t cuts, const Visit& visit) {
  if (separator.text().empty()) throw Error("the text to look for is empty");
  size_t start = 0;
  for (int64_t made = 0; made != cuts; ++made) {
    const size_t end = place_of(text.text(), separator.text(), start);
    if (end == kNowhere) break;
    visit(start, end - start);
    start = end + separator.size();
  }
  visit(start, text.size() - start);
}

List split(const MarkedText& text, const Value& separator, int64_t cuts) {
  if (separator.is<None>()) return split_at_spaces(text, cuts);
  List parts;
  for_each_piece(text, separator.string(), cuts,
                 [&](size_t start, size_t size) { append(parts, substring(text, start, size)); });
  return parts;
}

Value replace(const MarkedText& text, const MarkedText& from, const MarkedText& to, int64_t count) {
  MarkedText result;
  for_each_piece(text, from, count, [&](size_t start, size_t size) {
    if (start > 0) append(result, to);
    append(result, text, start, size);
  });
  return result;
}

Value change_case(const MarkedText& text, std::string_view name) {
  MarkedText result;
  bool in_word = false;
  for (size_t at = 0; at < text.size();) {
    const std::string_view character = character_at(text.text(), at);
    const utf8proc_int32_t upper = utf8proc_toupper(code_of(character));
    const utf8proc_int32_t lower = utf8proc_tolower(code_of(character));
    const bool raises = name == "upper" || (name == "capitalize" && at == 0) || (name == "title" && !in_word);
    append(result, to_utf8(raises ? upper : lower), text.is_marked(at, character.size()));
    in_word = upper != lower;
    at += character.size();
  }
  return result;
}

bool has_affix(std::string_view text, std::string_view name, const Value& affixes) {
  const auto matches = [&](const Value& affix) {
    const std::string& part = affix.string().text();
    spend(kStepWork + part.size());
    return name == "startswith" ? text.starts_with(part) : text.ends_with(part);
  };
  return affixes.is<List>() ? std::ranges::any_of(affixes.list(), matches) : matches(affixes);
}

/// Fills {}, {0} and {name}.
Value fill_fields(const MarkedText& pattern, const Arguments& arguments) {
  const std::string_view text = pattern.text();
  MarkedText result;
  size_t next = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at, 2) == "{{" || text.substr(at, 2) == "}}") {
      append(result, pattern, at++, 1);
    } else if (text[at] != '{') {
      append(result, pattern, at, 1);
    } else {
      const size_t end = place_of(text, "}", at);
      if (end == kNowhere) throw Error("format's pattern lacks a }}");
      const std::string_view field = text.substr(at + 1, end - at - 1);
      size_t place = field.empty() ? next++ : kNowhere;
      const char* digits_end = std::from_chars(field.data(), field.data() + field.size(), place).ptr;
      const Value value = arguments.get(digits_end == field.data() + field.size() ? place : kNowhere, field);
      if (value.is<Undefined>() && place >= arguments.positional.size()) throw Error("format lacks an argument");
      append(result, to_string(value).string());
      at = end;
    }
  }
  return result;
}

}  // namespace

std::string_view character_at(std::string_view text, size_t at) {
  return text.substr(at, first_character(text.substr(at)).size);
}

std::string_view left_stripped(std::string_view text) { return without_leading(text, is_space); }
std::string_view right_stripped(std::string_view text) { return without_trailing(text, is_space); }

size_t place_of(std::string_view text, std::string_view part, size_t start) {
  const void* found = memmem(text.data() + start, text.size() - start, part.data(), part.size());
  const size_t place = found ? static_cast<const char*>(found) - text.data() : kNowhere;
  spend(std::min(place, text.size()) - start + part.size());
  return place;
}

Value substring(const MarkedText& text, size_t start, size_t size) {
  MarkedText part;
  part.append(text, start, size);
  return part;
}

Value join(const List& items, const MarkedText& separator) {
  MarkedText result;
  for (const Value& item : items) {
    spend();
    if (&item != items.data()) append(result, separator);
    append(result, to_string(item).string());
  }
  return result;
}

Value call_string_method(const MarkedText& text, std::string_view name, const Arguments& arguments) {
  const Value first = arguments.get(0, "sep", None{});
  if (name == "strip" || name == "lstrip" || name == "rstrip") return strip(text, name, first);
  if (name == "split") return split(text, first, arguments.get(1, "maxsplit", -1).integer());
  if (name == "startswith" || name == "endswith") return has_affix(text.text(), name, first);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title") return change_case(text, name);
  if (name == "join") return join(items_of(first).list(), text);
  if (name == "format") return fill_fields(text, arguments);
  if (name == "count") return split(text, first, -1).size() - 1;
  if (name == "replace") {
    return replace(text, first.string(), arguments.get(1).string(), arguments.get(2, "count", -1).integer());
  }
  if (name == "find") {
    const size_t place = place_of(text.text(), first.string().text());
    return place == kNowhere ? Value(-1) : Value(length_of(substring(text, 0, place)));
  }
  throw Error("a string has no method '{}'", name);
}

}  // namespace dllama::jinja
