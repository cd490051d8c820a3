#include "root/api/api_json.h"

#include <cmath>

#include "common/system/report.h"
#include "root/api/api_limits.h"

namespace dllama {
namespace {

[[noreturn]] void refuse_body(const std::string& complaint) {
  throw ApiError(400, "invalid_json", "the body " + complaint);
}

/// The library's own builder has no limits, and copies an ordered object's members whenever it grows.
class BoundedBuilder : public ApiJson::json_sax_t {
 public:
  ApiJson take() { return std::move(open_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close().values); }

  bool key(std::string& name) override {
    if (open_.back().keys.size() == kMostJsonKeys)
      refuse_body(fmt::format("has an object of over {} keys", kMostJsonKeys));
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_object() override {
    Container members = close();
    ApiJson::object_t object;
    object.reserve(members.keys.size());
    for (size_t index = 0; index < members.keys.size(); ++index)
      object[members.keys[index]] = std::move(members.values[index]);
    return add(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const ApiJson::exception& failure) override {
    const std::string_view cause = failure.what();
    refuse_body(fmt::format("is not valid JSON:{}", cause.substr(cause.find(']') + 1, 200)));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    ApiJson::array_t values;
  };

  bool add(ApiJson value) {
    if (++count_ > kMostJsonValues) refuse_body(fmt::format("has over {} values", kMostJsonValues));
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > kDeepestJson) refuse_body(fmt::format("is nested over {} deep", kDeepestJson));
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  /// The first holds the whole value.
  std::vector<Container> open_{1};
  size_t count_ = 0;
};

/// For these slips the parser would name one character, and not the cause.
void check_start(std::string_view body) {
  if (body.substr(0, 4).contains('\0')) refuse_body("seems to be UTF-16; send it as UTF-8");
  const size_t start = body.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  if (start == std::string_view::npos) refuse_body("is empty, and must be a JSON object");
  if (body[start] != '{')
    refuse_body(fmt::format("must be a JSON object, but starts with {}", printable(body.substr(start, 40))));
}

const char* type_of(unsigned status) {
  if (status >= 500) return "server_error";
  if (status == 429) return "rate_limit_error";
  return "invalid_request_error";
}

}  // namespace

ApiJson parse_body(std::string_view body) {
  check_start(body);
  BoundedBuilder builder;
  ApiJson::sax_parse(body, &builder);
  return builder.take();
}

std::string to_text(const ApiJson& value) { return value.dump(-1, ' ', false, ApiJson::error_handler_t::replace); }

std::string with_member(std::string object, std::string_view key, std::string_view value) {
  object.back() = ',';
  return std::move(object.append("\"").append(key).append("\":").append(value).append("}"));
}

std::string error_text(const ApiError& error) {
  return to_text({{"error",
                   {{"message", error.what()},
                    {"type", type_of(error.status())},
                    {"param", error.param().empty() ? ApiJson() : ApiJson(error.param())},
                    {"code", error.code()}}}});
}

Field Field::operator[](const std::string& key) const {
  static const ApiJson null;
  const auto entry = object().find(key);
  return Field(entry == value_->end() ? null : *entry, name_.empty() ? key : name_ + "." + key.substr(0, 64));
}

std::vector<Field> Field::list(size_t most) const {
  expect(value_->is_null() || value_->is_array(), "a list");
  if (value_->size() > most) refuse(fmt::format("has {} items, and the limit is {}", value_->size(), most));
  std::vector<Field> items;
  for (const ApiJson& item : *value_) items.emplace_back(item, fmt::format("{}[{}]", name_, items.size()));
  return items;
}

const ApiJson& Field::object() const {
  expect(value_->is_null() || value_->is_object(), "an object");
  return *value_;
}

const std::string& Field::text() const {
  expect(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

bool Field::flag(bool fallback) const {
  if (value_->is_null()) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

float Field::number(float least, float most) const {
  expect(value_->is_number(), "a number");
  const auto value = value_->get<double>();
  if (value < least || value > most) refuse(fmt::format("must be from {} to {}, not {}", least, most, value));
  return static_cast<float>(value);
}

int64_t Field::integer(int64_t least, int64_t most) const {
  const double value = value_->is_number() ? value_->get<double>() : 0.5;
  expect(value == std::floor(value), "a whole number");
  if (value < static_cast<double>(least) || value > static_cast<double>(most))
    refuse(fmt::format("must be from {} to {}, not {}", least, most, value));
  return static_cast<int64_t>(value);
}

void Field::refuse(std::string_view complaint, const char* code) const {
  throw ApiError(400, code, fmt::format("{} {}", name_, complaint), name_);
}

void Field::expect(bool is_right, std::string_view kind) const {
  if (is_right) return;
  if (value_->is_null()) refuse("is missing", "missing_required_parameter");
  refuse(fmt::format("must be {}, not {}", kind,
                     value_->is_number() ? to_text(*value_) : fmt::format("a JSON {}", value_->type_name())),
         "invalid_type");
}

}  // namespace dllama
