#include "root/text/jinja/value.h"

#include <algorithm>
#include <array>

#include "common/system/error.h"

namespace dllama::jinja {
namespace {

void check_string(size_t size) {
  if (size > kLongestString) throw Error("a string is longer than {} MB", kLongestString >> 20U);
}

void check_list(size_t size) {
  if (size > kLongestList) throw Error("a list has more than {} items", kLongestList);
}

/// Equal for equal keys.
std::string identity(const Value& key) {
  spend();
  if (const auto* string = key.get<MarkedText>()) {
    spend(string->size());
    return '"' + string->text();
  }
  if (key.is<bool, int64_t>()) return std::to_string(key.integer());
  if (key.is<double>()) return fmt::format("{}", key.number());
  if (key.is<None, Undefined>()) return std::string(key.kind());
  throw Error("{} cannot be a key", key.kind());
}

}  // namespace

Value::Value(MarkedText text) {
  check_string(text.size());
  spend(kStepWork + text.size());
  data_ = std::make_shared<const MarkedText>(std::move(text));
}

Value::Value(List list) {
  check_list(list.size());
  spend(kStepWork * (list.size() + 1));
  for (const Value& item : list) depth_ = std::max(depth_, item.depth_);
  check_depth(++depth_, kDeepestNesting);
  data_ = std::make_shared<const List>(std::move(list));
}

Value::Value(Dict dict) {
  spend(kStepWork * (dict.entries().size() + 1));
  for (const auto& [key, value] : dict.entries()) depth_ = std::max(depth_, value.depth_);
  check_depth(++depth_, kDeepestNesting);
  data_ = std::make_shared<const Dict>(std::move(dict));
}

Value Value::loop_at(size_t index) const {
  Value loop = *this;
  loop.data_ = Loop{std::get<std::shared_ptr<const List>>(data_), index};
  return loop;
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is<MarkedText>()) return !string().text().empty();
  if (is<List>()) return !list().empty();
  if (is<Dict>()) return !dict().entries().empty();
  return !is<Undefined, None>();
}

std::string_view Value::kind() const {
  static constexpr std::array<std::string_view, std::variant_size_v<decltype(data_)>> kKinds{
      "an undefined value", "none",        "a boolean",  "an integer", "a float", "a string", "a list",
      "an object",          "a namespace", "a function", "a loop"};
  return kKinds[data_.index()];
}

template <class T>
const T& Value::expect(std::string_view wanted) const {
  if (const T* value = get<T>()) return *value;
  throw Error("expected {} but found {}", wanted, kind());
}

int64_t Value::integer() const { return is<bool>() ? int64_t{*get<bool>()} : expect<int64_t>("an integer"); }
double Value::number() const {
  return is<bool, int64_t>() ? static_cast<double>(integer()) : expect<double>("a number");
}
const MarkedText& Value::string() const { return expect<MarkedText>("a string"); }
const List& Value::list() const { return expect<List>("a list"); }
const Dict& Value::dict() const { return expect<Dict>("an object"); }

Dict::Dict(std::initializer_list<std::pair<std::string_view, Value>> entries) {
  for (const auto& [key, value] : entries) set(key, value);
}

void Dict::set(const Value& key, Value value) {
  const auto [place, is_new] = places_.emplace(identity(key), entries_.size());
  if (is_new) entries_.emplace_back(key, Value());
  entries_[place->second].second = std::move(value);
}

Value Dict::at(const Value& key) const {
  if (key.is<List, Dict>()) return {};
  const auto place = places_.find(identity(key));
  return place == places_.end() ? Value() : entries_[place->second].second;
}

Value Arguments::get(size_t place, std::string_view name, const Value& fallback) const {
  if (place < positional.size()) return positional[place];
  if (named.entries().empty()) return fallback;
  const Value value = named.at(name);
  return value.is<Undefined>() ? fallback : value;
}

void append(MarkedText& to, const MarkedText& from, size_t start, size_t size) {
  size = std::min(size, from.size() - start);
  check_string(to.size() + size);
  spend(size + 1);
  to.append(from, start, size);
}

void append(MarkedText& to, std::string_view text, bool marked) {
  check_string(to.size() + text.size());
  spend(text.size() + 1);
  to.append(text, marked);
}

void append(List& to, Value item) {
  check_list(to.size() + 1);
  spend();
  to.push_back(std::move(item));
}

}  // namespace dllama::jinja
