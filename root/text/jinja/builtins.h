// What a template may call by name. Each throws Error for a name that is not supported.
#pragma once

#include "root/text/jinja/value.h"

namespace dllama::jinja {

/// value | name(arguments)
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
/// value is name(arguments)
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);
/// value.name(arguments)
Value call_method(std::string_view name, const Value& value, const Arguments& arguments);
/// name(arguments), for range, dict and strftime_now.
Value call_function(std::string_view name, const Arguments& arguments);

}  // namespace dllama::jinja
