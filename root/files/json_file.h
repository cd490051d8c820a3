// JSON in model folders. The library's header is heavy: include this from source files only.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "common/system/error.h"
#include "common/system/files.h"

namespace dllama {

using Json = nlohmann::json;

/// Throws Error, with `name` in it, unless the text is a JSON object.
Json parse_json_object(std::string_view text, std::string_view name);
Json read_json_object(const Path& path);

/// The member, or null if there is none or `object` is no object.
const Json& member(const Json& object, const char* key);

/// The member's value, or the fallback if it is missing or null. Throws Error if neither can be had.
template <class T>
T setting(const Json& object, const char* key, std::optional<T> fallback = {}) {
  const Json& value = member(object, key);
  if (value.is_null() && fallback) return *fallback;
  if (value.is_null()) throw Error("the setting {} is missing", key);
  bool fits = value.is_string();
  if constexpr (std::is_same_v<T, bool>) fits = value.is_boolean();
  if constexpr (std::is_same_v<T, double>) fits = value.is_number();
  if constexpr (std::is_same_v<T, size_t>) fits = value.is_number_unsigned();
  if (!fits) throw Error("the setting {} cannot be {}", key, value.is_structured() ? value.type_name() : value.dump());
  return value.get<T>();
}

}  // namespace dllama
