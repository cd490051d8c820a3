#include "root/text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "common/system/error.h"
#include "root/text/jinja/printing.h"
#include "root/text/jinja/text.h"

namespace dllama::jinja {
namespace {

template <class... T>
bool both(const Value& left, const Value& right) {
  return left.is<T...>() && right.is<T...>();
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is<MarkedText>()) return place_of(whole.string().text(), part.string().text()) != std::string::npos;
  if (whole.is<Dict>()) return !whole.dict().at(part).is<Undefined>();
  const Value items = items_of(whole);
  return std::ranges::any_of(items.list(), [&](const Value& item) { return is_equal(item, part); });
}

/// Both are strings, or both are lists.
Value joined(const Value& left, const Value& right) {
  if (left.is<List>()) {
    List list = left.list();
    for (const Value& item : right.list()) append(list, item);
    return list;
  }
  MarkedText text = left.string();
  append(text, right.string());
  return text;
}

Value repeated(const Value& value, int64_t count) {
  if (!value.is_true()) return value;
  MarkedText text;
  List list;
  for (int64_t turn = 0; turn < count; ++turn) {
    if (value.is<MarkedText>()) {
      append(text, value.string());
    } else {
      for (const Value& item : value.list()) append(list, item);
    }
  }
  return value.is<List>() ? Value(std::move(list)) : Value(std::move(text));
}

int64_t calculate_integers(std::string_view name, int64_t left, int64_t right) {
  int64_t result = 1;
  bool overflows = false;
  if (name == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (name == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (name == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (name == "**") {
    for (; right > 0 && !overflows; --right) {
      spend();
      overflows = __builtin_mul_overflow(result, left, &result);
    }
  } else if (right == -1) {
    return name == "%" ? 0 : calculate_integers("-", 0, left);
  } else {
    const bool rounds_down = left % right != 0 && (left < 0) != (right < 0);
    result = name == "%" ? left % right + (rounds_down ? right : 0) : left / right - (rounds_down ? 1 : 0);
  }
  if (overflows) throw Error("{} gives an integer of more than 64 bits", name);
  return result;
}

double calculate_floats(std::string_view name, double left, double right) {
  if (name == "+") return left + right;
  if (name == "-") return left - right;
  if (name == "*") return left * right;
  if (name == "/") return left / right;
  if (name == "**") return std::pow(left, right);
  const double quotient = std::floor(left / right);
  return name == "//" ? quotient : left - quotient * right;
}

Value loop_attribute(const Loop& loop, std::string_view name) {
  const List& items = *loop.items;
  const size_t left = items.size() - loop.index;
  if (name == "index0") return loop.index;
  if (name == "index") return loop.index + 1;
  if (name == "revindex0") return left - 1;
  if (name == "revindex") return left;
  if (name == "first") return loop.index == 0;
  if (name == "last") return left == 1;
  if (name == "length") return items.size();
  if (name == "previtem" && loop.index > 0) return items[loop.index - 1];
  if (name == "nextitem" && left > 1) return items[loop.index + 1];
  return {};
}

/// Python finds an object's methods among its attributes, so `schema.items` is defined whatever its keys.
bool is_method(const Value& value, const Value& name) {
  if (!value.is<Dict>() || !name.is<MarkedText>()) return false;
  const std::string& text = name.string().text();
  return text == "items" || text == "keys" || text == "values" || text == "get";
}

/// Where each character starts, and then the end.
std::vector<uint32_t> character_starts(std::string_view text) {
  spend(text.size());
  std::vector<uint32_t> starts;
  for (size_t at = 0; at < text.size(); at += character_at(text, at).size()) starts.push_back(at);
  starts.push_back(text.size());
  return starts;
}

}  // namespace

bool is_equal(const Value& left, const Value& right) {
  spend();
  if (both<bool, int64_t>(left, right)) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (both<MarkedText>(left, right)) {
    if (left.string().size() == right.string().size()) spend(left.string().size());
    return left.string().text() == right.string().text();
  }
  if (both<List>(left, right)) return std::ranges::equal(left.list(), right.list(), is_equal);
  if (both<Dict>(left, right)) {
    return length_of(left) == length_of(right) && std::ranges::all_of(left.dict().entries(), [&](const auto& entry) {
             return is_equal(entry.second, right.dict().at(entry.first));
           });
  }
  if (both<Namespace>(left, right)) return left.get<Namespace>()->attributes == right.get<Namespace>()->attributes;
  return both<None>(left, right) || both<Undefined>(left, right);
}

bool is_less(const Value& left, const Value& right) {
  spend();
  if (both<bool, int64_t>(left, right)) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.number() < right.number();
  if (both<List>(left, right)) {
    const auto [ours, theirs] = std::ranges::mismatch(left.list(), right.list(), is_equal);
    return theirs != right.list().end() && (ours == left.list().end() || is_less(*ours, *theirs));
  }
  if (!both<MarkedText>(left, right)) throw Error("cannot order {} and {}", left.kind(), right.kind());
  spend(std::min(left.string().size(), right.string().size()));
  return left.string().text() < right.string().text();
}

bool compare(std::string_view name, const Value& left, const Value& right) {
  if (name == "==" || name == "!=") return is_equal(left, right) == (name == "==");
  if (name.ends_with("in")) return contains(right, left) == (name == "in");
  return (name[0] == '<' ? is_less(left, right) : is_less(right, left)) ||
         (name.ends_with('=') && is_equal(left, right));
}

Value calculate(std::string_view name, const Value& left, const Value& right) {
  if (name == "~") return joined(to_string(left), to_string(right));
  if (name == "+" && (both<MarkedText>(left, right) || both<List>(left, right))) return joined(left, right);
  if (name == "*" && left.is<MarkedText, List>()) return repeated(left, right.integer());
  if (name == "*" && right.is<MarkedText, List>()) return repeated(right, left.integer());
  if (!left.is_number() || !right.is_number()) {
    throw Error("cannot apply {} to {} and {}", name, left.kind(), right.kind());
  }
  if ((name[0] == '/' || name == "%") && !right.is_true()) throw Error("division by zero");
  if (both<bool, int64_t>(left, right) && name != "/" && (name != "**" || right.integer() >= 0)) {
    return calculate_integers(name, left.integer(), right.integer());
  }
  return calculate_floats(name, left.number(), right.number());
}

Value items_of(const Value& value) {
  if (value.is<List>()) return value;
  List items;
  if (value.is<Dict>()) {
    for (const auto& entry : value.dict().entries()) append(items, entry.first);
  } else if (const auto* string = value.get<MarkedText>()) {
    for (size_t at = 0, size = 0; at < string->size(); at += size) {
      size = character_at(string->text(), at).size();
      append(items, substring(*string, at, size));
    }
  } else if (!value.is<Undefined>()) {
    throw Error("{} has no items", value.kind());
  }
  return items;
}

size_t length_of(const Value& value) {
  if (value.is<MarkedText>()) return character_starts(value.string().text()).size() - 1;
  return value.is<Dict>() ? value.dict().entries().size() : items_of(value).list().size();
}

Value item_at(const Value& value, const Value& key) {
  if (value.is<Undefined>()) throw Error("cannot look up '{:.40}' in {}", to_string(key).string().text(), value.kind());
  if (value.is<Dict>()) {
    const Value item = value.dict().at(key);
    return item.is<Undefined>() && is_method(value, key) ? Function{} : item;
  }
  if (const auto* space = value.get<Namespace>()) return space->attributes->at(key);
  if (value.is<Loop>() && key.is<MarkedText>()) return loop_attribute(*value.get<Loop>(), key.string().text());
  if (!value.is<List, MarkedText>() || !key.is<bool, int64_t>()) return {};
  const auto length = static_cast<int64_t>(length_of(value));
  const int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
  if (index < 0 || index >= length) return {};
  return value.is<List>() ? value.list()[index] : slice(value, index, index + 1, None{});
}

Value attribute_of(const Value& value, const Value& name) {
  return is_method(value, name) ? Function{} : item_at(value, name);
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const auto* string = value.get<MarkedText>();
  const std::vector<uint32_t> starts = string ? character_starts(string->text()) : std::vector<uint32_t>();
  const auto length = static_cast<int64_t>(string ? starts.size() - 1 : value.list().size());
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw Error("a slice has a step of 0");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto place = [&](const Value& index, int64_t fallback) {
    if (index.is<None>()) return fallback;
    return std::clamp(index.integer() + (index.integer() < 0 ? length : 0), lowest, highest);
  };
  const int64_t end = place(stop, stride > 0 ? highest : lowest);
  MarkedText text;
  List list;
  for (int64_t at = place(start, stride > 0 ? lowest : highest); stride > 0 ? at < end : at > end; at += stride) {
    if (string) {
      append(text, *string, starts[at], starts[at + 1] - starts[at]);
    } else {
      append(list, value.list()[at]);
    }
  }
  return string ? Value(std::move(text)) : Value(std::move(list));
}

}  // namespace dllama::jinja
