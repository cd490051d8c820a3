#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "common/system/error.h"

namespace dllama {

/// Reads little-endian values in turn, and throws Error rather than pass the end.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : bytes_(bytes) {}

  [[nodiscard]] size_t offset() const { return offset_; }
  [[nodiscard]] size_t left() const { return bytes_.size() - offset_; }

  std::span<const std::byte> take(uint64_t count, size_t unit = 1) {
    if (count > left() / unit) throw Error("the file is cut short or damaged: it ends after {} bytes", bytes_.size());
    offset_ += count * unit;
    return bytes_.subspan(offset_ - count * unit, count * unit);
  }

  std::string_view text(uint64_t size) { return {reinterpret_cast<const char*>(take(size).data()), size}; }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::span<const std::byte> bytes_;
  size_t offset_ = 0;
};

}  // namespace dllama
