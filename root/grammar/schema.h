#pragma once

#include <string_view>

#include "root/grammar/json_terms.h"

namespace dllama {

inline constexpr size_t kDeepestSchema = 64;
inline constexpr size_t kMostSchemaKeys = 1024;
/// The largest count of characters or items that is enforced, in a strict schema and in a loose one.
inline constexpr size_t kLargestCount = 65'536;
inline constexpr size_t kLargestLooseCount = 1024;

struct SchemaOptions {
  /// Whether a keyword that cannot be enforced is an Error. Otherwise it is passed over.
  bool strict = true;
  bool objects_only = false;
};

/// A rule for JSON that fits the schema. Throws Error for text that is not JSON or is past a limit.
Grammar::Id compile_schema(std::string_view text, SchemaOptions options, JsonTerms& terms);

}  // namespace dllama
