#include "root/text/jinja/builtins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "common/system/error.h"
#include "root/text/jinja/operators.h"
#include "root/text/jinja/printing.h"
#include "root/text/jinja/text.h"

namespace dllama::jinja {
namespace {

/// Follows a path such as "function.name". No path gives the value itself.
Value follow(Value value, const Value& path) {
  if (path.is<Undefined, None>()) return value;
  if (!path.is<MarkedText>()) return item_at(value, path);
  const Value names = call_string_method(path.string(), "split", {{Value::plain(".")}});
  for (const Value& name : names.list()) value = item_at(value, name);
  return value;
}

Arguments from_place(const Arguments& arguments, size_t place) {
  const List& all = arguments.positional;
  spend(kStepWork * (all.size() + arguments.named.entries().size()));
  return {List(all.begin() + std::min(place, all.size()), all.end()), arguments.named};
}

List pairs_of(const Dict& dict) {
  List pairs;
  for (const auto& [key, value] : dict.entries()) append(pairs, List{key, value});
  return pairs;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = follow(item, path);
  return key.is<MarkedText>() && !case_sensitive.is_true() ? call_string_method(key.string(), "lower", {}) : key;
}

List sorted(const List& items, const Value& path, const Value& case_sensitive, bool reverse) {
  std::vector<Dict::Entry> keyed;
  keyed.reserve(items.size());
  for (const Value& item : items) keyed.emplace_back(sort_key(item, path, case_sensitive), item);
  std::ranges::stable_sort(keyed, [&](const Dict::Entry& left, const Dict::Entry& right) {
    return reverse ? is_less(right.first, left.first) : is_less(left.first, right.first);
  });
  List result;
  for (const Dict::Entry& entry : keyed) append(result, entry.second);
  return result;
}

List unique(const List& items, const Arguments& arguments) {
  Dict seen;
  List result;
  for (const Value& item : items) {
    seen.set(sort_key(item, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive")), true);
    if (seen.entries().size() > result.size()) append(result, item);
  }
  return result;
}

/// select, reject, selectattr and rejectattr.
List selected(const List& items, std::string_view name, const Arguments& arguments) {
  const size_t test_place = name.ends_with("attr") ? 1 : 0;
  const Value test = arguments.get(test_place);
  const Arguments rest = from_place(arguments, test_place + 1);
  List result;
  for (const Value& item : items) {
    spend();
    const Value subject = test_place == 1 ? follow(item, arguments.get(0)) : item;
    const bool passes = test.is<Undefined>() ? subject.is_true() : apply_test(test.string().text(), subject, rest);
    if (passes == name.starts_with("select")) append(result, item);
  }
  return result;
}

List mapped(const List& items, const Arguments& arguments) {
  if (is_equal(arguments.get(0), Value::plain("map"))) throw Error("map cannot apply map");
  const Arguments rest = from_place(arguments, 1);
  List result;
  for (const Value& item : items) {
    if (arguments.positional.empty()) {
      const Value found = follow(item, arguments.named.at("attribute"));
      append(result, found.is<Undefined>() ? arguments.named.at("default") : found);
    } else {
      append(result, apply_filter(arguments.positional[0].string().text(), item, rest));
    }
  }
  return result;
}

List attributes(const List& items, const Value& path) { return mapped(items, {{}, {{"attribute", path}}}); }

/// A count of spaces, or a string.
Value indentation(const Value& width) {
  return width.is<MarkedText>() ? width : calculate("*", Value::marked(" "), width);
}

Value indented(const MarkedText& text, const Arguments& arguments) {
  const Value margin = indentation(arguments.get(0, "width", 4));
  const Value lines = call_string_method(text, "split", {{Value::plain("\n")}});
  MarkedText result;
  size_t start = 0;
  for (const Value& line : lines.list()) {
    const bool indents =
        start == 0 ? arguments.get(1, "first").is_true() : line.is_true() || arguments.get(2, "blank").is_true();
    if (indents) append(result, margin.string());
    append(result, text, start, line.string().size() + 1);
    start += line.string().size() + 1;
  }
  return result;
}

JsonStyle json_style(const Arguments& arguments) {
  JsonStyle style{.ensures_ascii = arguments.get(0, "ensure_ascii").is_true(),
                  .sorts_keys = arguments.get(3, "sort_keys").is_true()};
  if (const Value indent = arguments.get(1, "indent", None{}); !indent.is<None>()) {
    style.indent = indentation(indent).string().text();
    style.item_separator = ',';
  }
  if (const Value separators = arguments.get(2, "separators"); separators.is_true()) {
    style.item_separator = item_at(separators, 0).string().text();
    style.key_separator = item_at(separators, 1).string().text();
  }
  spend(style.indent.value_or("").size() + style.item_separator.size() + style.key_separator.size());
  return style;
}

std::optional<double> to_float(const Value& value) {
  if (value.is_number()) return value.number();
  if (!value.is<MarkedText>()) return std::nullopt;
  spend(value.string().size());
  const std::string text(right_stripped(value.string().text()));
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return text.empty() || *end != '\0' ? std::nullopt : std::optional(number);
}

Value to_integer(const Value& value, const Value& fallback) {
  if (value.is<int64_t>()) return value;
  const std::optional<double> number = to_float(value);
  return number && std::abs(*number) < 0x1p63 ? Value(static_cast<int64_t>(*number)) : fallback;
}

Value apply_list_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "list") return items_of(value);
  if (name == "first" || name == "last") return item_at(items_of(value), name == "first" ? 0 : -1);
  if (name == "reverse") return slice(value.is<MarkedText>() ? value : items_of(value), None{}, None{}, -1);
  if (name == "unique") return unique(items_of(value).list(), arguments);
  if (name == "map") return value.is_true() ? mapped(items_of(value).list(), arguments) : List();
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return value.is_true() ? selected(items_of(value).list(), name, arguments) : List();
  }
  if (name == "join") {
    return join(attributes(items_of(value).list(), arguments.get(1, "attribute")),
                to_string(arguments.get(0, "d")).string());
  }
  if (name == "sort") {
    return sorted(items_of(value).list(), arguments.get(2, "attribute"), arguments.get(1, "case_sensitive"),
                  arguments.get(0, "reverse").is_true());
  }
  if (name == "min" || name == "max") {
    const Value path = arguments.get(1, "attribute");
    return item_at(sorted(items_of(value).list(), path, arguments.get(0, "case_sensitive"), name == "max"), 0);
  }
  if (name == "sum") {
    Value total = arguments.get(1, "start", 0);
    for (const Value& item : attributes(items_of(value).list(), arguments.get(0, "attribute"))) {
      total = calculate("+", total, item);
    }
    return total;
  }
  throw Error("there is no filter '{:.40}'", name);
}

List range(const Arguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = arguments.get(has_start ? 1 : 0).integer();
  const int64_t step = arguments.get(2, {}, 1).integer();
  if (step == 0) throw Error("a range has a step of 0");
  List numbers;
  for (int64_t at = has_start ? arguments.get(0).integer() : 0; step > 0 ? at < stop : at > stop;) {
    append(numbers, at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return numbers;
}

Value time_now(const std::string& pattern) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> text{};
  spend(text.size() + pattern.size());
  return Value::plain({text.data(), std::strftime(text.data(), text.size(), pattern.c_str(), &local)});
}

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "length" || name == "count") return length_of(value);
  if (name == "string" || name == "safe") return to_string(value);
  if (name == "tojson") return to_json(value, json_style(arguments));
  if (name == "trim") return call_string_method(to_string(value).string(), "strip", arguments);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title" || name == "replace") {
    return call_string_method(to_string(value).string(), name, arguments);
  }
  if (name == "indent") return indented(value.string(), arguments);
  if (name == "default" || name == "d") {
    const bool missing = arguments.get(1, "boolean").is_true() ? !value.is_true() : value.is<Undefined>();
    return missing ? arguments.get(0, "default_value", MarkedText()) : value;
  }
  if (name == "int") return to_integer(value, arguments.get(0, "default", 0));
  if (name == "float") {
    const std::optional<double> number = to_float(value);
    return number ? *number : arguments.get(0, "default", 0.0);
  }
  if (name == "abs") return value.number() < 0 ? calculate("-", 0, value) : value;
  if (name == "items") return value.is<Undefined>() ? List() : pairs_of(value.dict());
  if (name == "dictsort") {
    return sorted(pairs_of(value.dict()), is_equal(arguments.get(1, "by"), Value::plain("value")) ? 1 : 0,
                  arguments.get(0, "case_sensitive"), arguments.get(2, "reverse").is_true());
  }
  return apply_list_filter(name, value, arguments);
}

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "defined") return !value.is<Undefined>();
  if (name == "undefined") return value.is<Undefined>();
  if (name == "none") return value.is<None>();
  if (name == "string") return value.is<MarkedText>();
  if (name == "mapping") return value.is<Dict>();
  if (name == "iterable" || name == "sequence") return value.is<MarkedText, List, Dict, Undefined>();
  if (name == "boolean") return value.is<bool>();
  if (name == "true" || name == "false") return value.is<bool>() && value.is_true() == (name == "true");
  if (name == "number") return value.is_number();
  if (name == "integer") return value.is<int64_t>();
  if (name == "float") return value.is<double>();
  if (name == "callable") return value.is<Function>();
  if (name == "odd" || name == "even") return calculate("%", value, 2).is_true() == (name == "odd");
  if (name == "divisibleby") return !calculate("%", value, arguments.get(0)).is_true();
  if (name == "sameas") return value.kind() == arguments.get(0).kind() && is_equal(value, arguments.get(0));
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kComparisons{{{"eq", "=="},
                                                                                               {"equalto", "=="},
                                                                                               {"ne", "!="},
                                                                                               {"lt", "<"},
                                                                                               {"lessthan", "<"},
                                                                                               {"le", "<="},
                                                                                               {"gt", ">"},
                                                                                               {"greaterthan", ">"},
                                                                                               {"ge", ">="},
                                                                                               {"in", "in"}}};
  for (const auto& [word, sign] : kComparisons) {
    if (name == word || name == sign) return compare(sign, value, arguments.get(0));
  }
  throw Error("there is no test '{:.40}'", name);
}

Value call_method(std::string_view name, const Value& value, const Arguments& arguments) {
  if (value.is<MarkedText>()) return call_string_method(value.string(), name, arguments);
  if (value.is<Dict>()) {
    if (name == "items") return pairs_of(value.dict());
    if (name == "keys") return items_of(value);
    if (name == "values") return attributes(pairs_of(value.dict()), 1);
    if (name == "get") {
      const Value item = value.dict().at(arguments.get(0));
      return item.is<Undefined>() ? arguments.get(1, {}, None{}) : item;
    }
  }
  if (const auto* loop = value.get<Loop>(); loop && name == "cycle" && !arguments.positional.empty()) {
    return arguments.positional[loop->index % arguments.positional.size()];
  }
  throw Error("{} has no method '{}'", value.kind(), name);
}

Value call_function(std::string_view name, const Arguments& arguments) {
  if (name == "range") return range(arguments);
  if (name == "strftime_now") return time_now(arguments.get(0, "format").string().text());
  if (name != "dict") throw Error("there is no function '{}'", name);
  const Value base = arguments.get(0, {}, Dict());
  Dict dict;
  for (const auto& [key, value] : base.dict().entries()) dict.set(key, value);
  for (const auto& [key, value] : arguments.named.entries()) dict.set(key, value);
  return dict;
}

}  // namespace dllama::jinja
