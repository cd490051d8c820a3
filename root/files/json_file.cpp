#include "root/files/json_file.h"

#include "root/files/open.h"

namespace dllama {
namespace {

/// The library copies and compares values by recursion, so their depth must be known first.
size_t depth_of(std::string_view text) {
  size_t deepest = 0;
  size_t depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') quoted = !quoted;
    if (!quoted && (letter == '[' || letter == '{')) deepest = std::max(deepest, ++depth);
    if (!quoted && (letter == ']' || letter == '}') && depth > 0) --depth;
  }
  return deepest;
}

}  // namespace

Json parse_json_object(std::string_view text, std::string_view name) {
  constexpr size_t kLargest = size_t{128} << 20U;
  if (text.size() > kLargest) throw Error("{} holds more than {} MB of JSON", name, kLargest >> 20U);
  constexpr size_t kDeepest = 100;
  if (depth_of(text) > kDeepest) throw Error("{} is nested over {} deep", name, kDeepest);
  try {
    Json value = Json::parse(text);
    if (!value.is_object()) throw Error("{} does not hold a JSON object", name);
    return value;
  } catch (const Json::exception& failure) {
    const std::string_view cause = failure.what();
    throw Error("{} is not valid JSON:{:.200}", name, cause.substr(cause.find(']') + 1));
  }
}

Json read_json_object(const Path& path) {
  return parse_json_object(map_model_file(path).text(), path.filename().string());
}

const Json& member(const Json& object, const char* key) {
  static const Json null;
  const auto entry = object.find(key);
  return entry == object.end() ? null : *entry;
}

}  // namespace dllama
