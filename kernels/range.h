#pragma once

#include <cstddef>

namespace dllama {

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return ceil_div(value, multiple) * multiple; }

/// From `begin` up to, but without, `end`.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  [[nodiscard]] constexpr size_t size() const { return end - begin; }
  [[nodiscard]] constexpr bool empty() const { return begin == end; }
  [[nodiscard]] constexpr bool contains(size_t value) const { return begin <= value && value < end; }
  [[nodiscard]] constexpr Range times(size_t factor) const { return {begin * factor, end * factor}; }
  [[nodiscard]] constexpr Range plus(size_t offset) const { return {begin + offset, end + offset}; }
  /// The units of that size which it touches.
  [[nodiscard]] constexpr Range in_units(size_t unit) const {
    return {begin / unit, empty() ? begin / unit : ceil_div(end, unit)};
  }
  bool operator==(const Range&) const = default;
};

/// One of `parts` nearly equal parts of 0 to `count`.
constexpr Range even_part(size_t count, size_t parts, size_t part) {
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace dllama
