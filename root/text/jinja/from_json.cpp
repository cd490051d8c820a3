#include "root/text/jinja/from_json.h"

#include <nlohmann/json.hpp>

namespace dllama::jinja {
namespace {

using Json = nlohmann::ordered_json;

Value from_unsigned(uint64_t number) { return number > INT64_MAX ? Value(static_cast<double>(number)) : Value(number); }

Value convert(const Json& json, size_t depth) {
  check_depth(depth, kDeepestNesting);
  if (json.is_array()) {
    List list;
    for (const Json& item : json) append(list, convert(item, depth + 1));
    return list;
  }
  if (json.is_object()) {
    Dict dict;
    for (const auto& entry : json.items()) dict.set(entry.key(), convert(entry.value(), depth + 1));
    return dict;
  }
  if (json.is_string()) return Value::plain(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return from_unsigned(json.get<uint64_t>());
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  return None{};
}

/// Parsing into an ordered_json would take time that grows with the square of an object's keys.
class Builder : public Json::json_sax_t {
 public:
  [[nodiscard]] Value result() const { return open_[0][0]; }

  bool null() override { return add(None{}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(from_unsigned(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(Value::plain(value)); }
  bool key(std::string& value) override { return string(value); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

  bool start_object(size_t size) override { return start_array(size); }
  bool start_array(size_t /*size*/) override {
    check_depth(open_.size(), kDeepestNesting);
    open_.emplace_back();
    return true;
  }
  bool end_array() override { return add(close()); }
  bool end_object() override {
    const List items = close();
    Dict dict;
    for (size_t at = 0; at < items.size(); at += 2) dict.set(items[at], items[at + 1]);
    return add(std::move(dict));
  }

 private:
  bool add(Value value) {
    append(open_.back(), std::move(value));
    return true;
  }
  List close() {
    List items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  /// An object's keys and values alternate.
  std::vector<List> open_ = std::vector<List>(1);
};

}  // namespace

Value from_json(const Json& json) { return convert(json, 0); }

Value parse_json(std::string_view text) {
  spend(text.size());
  Builder builder;
  return Json::sax_parse(text, &builder) ? builder.result() : Value();
}

}  // namespace dllama::jinja
