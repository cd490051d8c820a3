// Values as text, byte for byte as Python writes them.
#pragma once

#include <optional>

#include "root/text/jinja/value.h"

namespace dllama::jinja {

/// Python's str(). A string keeps its marks, and all else is unmarked.
Value to_string(const Value& value);

struct JsonStyle {
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool ensures_ascii = false;
  bool sorts_keys = false;
};

/// Python's json.dumps(). Unmarked.
Value to_json(const Value& value, const JsonStyle& style = {});

}  // namespace dllama::jinja
