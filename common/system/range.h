#pragma once

#include <cstddef>

namespace dllama {

/// From `begin` up to, but without, `end`.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  [[nodiscard]] size_t size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return begin == end; }
  [[nodiscard]] bool contains(size_t value) const { return begin <= value && value < end; }
  [[nodiscard]] Range times(size_t factor) const { return {begin * factor, end * factor}; }
  bool operator==(const Range&) const = default;
};

/// One of `parts` nearly equal parts of 0 to `count`.
inline Range even_part(size_t count, size_t parts, size_t part) {
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace dllama
