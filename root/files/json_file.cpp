#include "root/files/json_file.h"

#include "root/files/open.h"
#include "root/files/text_file.h"
#include "root/text/json_scanner.h"

namespace dllama {
namespace {

/// The library copies and compares values by recursion, so their depth must be known first.
size_t depth_of(std::string_view text) {
  size_t deepest = 0;
  JsonScanner scanner;
  for (const char byte : text) {
    scanner.push(byte);
    deepest = std::max(deepest, scanner.depth());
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
    check_text(text, name);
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
