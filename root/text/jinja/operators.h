// Operators, lookups and iteration, with Python's meanings. Each throws Error where Python would raise.
#pragma once

#include "root/text/jinja/value.h"

namespace dllama::jinja {

bool is_equal(const Value& left, const Value& right);
bool is_less(const Value& left, const Value& right);

/// `name` is one of == != < <= > >= "in" and "not in".
bool compare(std::string_view name, const Value& left, const Value& right);
/// `name` is one of + - * / // % ** and ~.
Value calculate(std::string_view name, const Value& left, const Value& right);

/// The list that a loop over the value visits.
Value items_of(const Value& value);
size_t length_of(const Value& value);

/// value[key] and value.name. What is missing is undefined.
Value item_at(const Value& value, const Value& key);
Value attribute_of(const Value& value, const Value& name);
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace dllama::jinja
