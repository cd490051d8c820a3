// Python's values, as a template sees them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "root/text/jinja/bounds.h"
#include "root/text/marked_text.h"

namespace dllama::jinja {

class Value;
class Dict;
struct Node;
using List = std::vector<Value>;

struct Undefined {};
struct None {};
/// The only value that changes. The evaluator owns it, so that a cycle through it leaks nothing.
struct Namespace {
  Dict* attributes;
};
/// A macro, or without one something built in.
struct Function {
  const Node* macro = nullptr;
};
/// The variable `loop`.
struct Loop {
  std::shared_ptr<const List> items;
  size_t index;
};

/// Immutable, and cheap to copy. Making one spends work, and throws Error past the bounds.
class Value {
 public:
  Value() = default;
  Value(None none) : data_(none) {}
  Value(Namespace space) : data_(space) {}
  Value(Function function) : data_(function) {}
  Value(MarkedText text);
  Value(List list);
  Value(Dict dict);
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) {
    using Number = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    data_.emplace<std::conditional_t<std::is_same_v<T, bool>, bool, Number>>(number);
  }
  static Value plain(std::string_view text) { return MarkedText::plain(text); }
  static Value marked(std::string_view text) { return MarkedText::marked(text); }
  /// `loop` at an index of this list.
  [[nodiscard]] Value loop_at(size_t index) const;

  /// Null unless the value is a T.
  template <class T>
  [[nodiscard]] const T* get() const {
    if constexpr (std::is_same_v<T, MarkedText> || std::is_same_v<T, List> || std::is_same_v<T, Dict>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data_);
    }
  }
  template <class... T>
  [[nodiscard]] bool is() const {
    return (... || (get<T>() != nullptr));
  }
  [[nodiscard]] bool is_number() const { return is<bool, int64_t, double>(); }
  [[nodiscard]] bool is_true() const;
  /// For messages: "a string", "none" and so on.
  [[nodiscard]] std::string_view kind() const;

  /// These throw Error for a value of another kind.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const MarkedText& string() const;
  [[nodiscard]] const List& list() const;
  [[nodiscard]] const Dict& dict() const;

 private:
  template <class T>
  const T& expect(std::string_view wanted) const;

  std::variant<Undefined, None, bool, int64_t, double, std::shared_ptr<const MarkedText>, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, Namespace, Function, Loop>
      data_;
  /// Bounds every recursion over the value, its destructor's too.
  size_t depth_ = 0;
};

/// Keeps the order in which keys were first set.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  Dict() = default;
  Dict(std::initializer_list<std::pair<std::string_view, Value>> entries);

  void set(const Value& key, Value value);
  void set(std::string_view key, Value value) { set(Value::plain(key), std::move(value)); }
  /// Undefined if the key is missing.
  [[nodiscard]] Value at(const Value& key) const;
  [[nodiscard]] Value at(std::string_view key) const { return at(Value::plain(key)); }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> places_;
};

struct Arguments {
  List positional;
  Dict named;

  /// The argument at that place or of that name, or else the fallback.
  [[nodiscard]] Value get(size_t place, std::string_view name = {}, const Value& fallback = {}) const;
};

/// These spend work, and throw Error when the string or the list grows past its bound.
void append(MarkedText& to, const MarkedText& from, size_t start = 0, size_t size = std::string::npos);
void append(MarkedText& to, std::string_view text, bool marked = false);
void append(List& to, Value item);

}  // namespace dllama::jinja
