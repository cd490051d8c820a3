// JSON as values. All its strings are unmarked. Both functions throw Error past the bounds of a value.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "root/text/jinja/value.h"

namespace dllama::jinja {

Value from_json(const nlohmann::ordered_json& json);

/// Undefined unless the text is JSON.
Value parse_json(std::string_view text);

}  // namespace dllama::jinja
