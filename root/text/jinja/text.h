// Python's operations on strings. Each byte that is kept keeps its mark.
#pragma once

#include "root/text/jinja/value.h"

namespace dllama::jinja {

/// The bytes of the character that starts at `at`.
std::string_view character_at(std::string_view text, size_t at);

/// Without what Python counts as white space.
std::string_view left_stripped(std::string_view text);
std::string_view right_stripped(std::string_view text);

/// As std::string::find, but in linear time, and it spends work.
size_t place_of(std::string_view text, std::string_view part, size_t start = 0);

Value substring(const MarkedText& text, size_t start, size_t size);
Value join(const List& items, const MarkedText& separator);

/// text.name(arguments). Throws Error for a method that is not supported.
Value call_string_method(const MarkedText& text, std::string_view name, const Arguments& arguments);

}  // namespace dllama::jinja
