// JSON from and to clients. The library's header is heavy: include this from source files only.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "root/api/api_error.h"

namespace dllama {

/// Keys keep their order, since a schema's order is the answer's.
using ApiJson = nlohmann::ordered_json;

/// Throws ApiError unless the body is a JSON object within the limits.
ApiJson parse_body(std::string_view body);

/// Always valid UTF-8.
std::string to_text(const ApiJson& value);
/// Adds to the text of an object that has members. A large value takes far less memory as text than as an ApiJson.
std::string with_member(std::string object, std::string_view key, std::string_view value);
std::string error_text(const ApiError& error);

/// A value in a request, with its name. A missing value is null. Reading one as what it is not throws ApiError.
class Field {
 public:
  explicit Field(const ApiJson& value, std::string name = "") : value_(&value), name_(std::move(name)) {}

  explicit operator bool() const { return !value_->is_null(); }
  [[nodiscard]] const ApiJson& json() const { return *value_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// These three take null as empty.
  Field operator[](const std::string& key) const;
  [[nodiscard]] std::vector<Field> list(size_t most = SIZE_MAX) const;
  [[nodiscard]] const ApiJson& object() const;

  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] bool flag(bool fallback = false) const;
  [[nodiscard]] float number(float least, float most) const;
  [[nodiscard]] int64_t integer(int64_t least, int64_t most) const;

  /// `complaint` follows the name, as in "must be a string".
  [[noreturn]] void refuse(std::string_view complaint, const char* code = "invalid_value") const;

 private:
  void expect(bool is_right, std::string_view kind) const;

  const ApiJson* value_;
  std::string name_;
};

}  // namespace dllama
