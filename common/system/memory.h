#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace dllama {

/// Zeroed memory straight from the system, in huge pages where it can be. Past its start, it costs nothing until
/// touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes);

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::shared_ptr<void> mapping_;
  std::byte* data_ = nullptr;
};

/// An array of plain values in Pages.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t count) : pages_(count * sizeof(T)) {}

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(pages_.data()); }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  Pages pages_;
};

}  // namespace dllama
