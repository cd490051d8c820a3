#pragma once

#include <cstddef>
#include <utility>

namespace dllama {

/// Follows the nesting of JSON text a byte at a time, without checking it.
class JsonScanner {
 public:
  void push(char byte) {
    if (std::exchange(escaped_, false)) return;
    if (byte == '"') {
      in_string_ = !in_string_;
    } else if (in_string_) {
      escaped_ = byte == '\\';
    } else if (byte == '{' || byte == '[') {
      ++depth_;
    } else if ((byte == '}' || byte == ']') && depth_ > 0) {
      --depth_;
    }
  }

  /// How many objects and arrays are open.
  [[nodiscard]] size_t depth() const { return depth_; }
  [[nodiscard]] bool in_string() const { return in_string_; }

 private:
  size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace dllama
