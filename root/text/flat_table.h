#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace dllama {

/// A hash table of fixed capacity, in which a lookup usually reads one cache line. Several values may share a key.
template <class Value>
class FlatTable {
 public:
  explicit FlatTable(size_t capacity) : slots_(std::bit_ceil(2 * capacity + 2)) {}

  /// `key` must not be UINT64_MAX.
  void add(uint64_t key, Value value) {
    size_t at = home_of(key);
    while (slots_[at].key != kFree) at = after(at);
    slots_[at] = {key, value};
  }

  /// The earliest value under the key that `fits`, or null.
  template <class Test>
  [[nodiscard]] const Value* find(uint64_t key, Test fits) const {
    for (size_t at = home_of(key); slots_[at].key != kFree; at = after(at)) {
      if (slots_[at].key == key && fits(slots_[at].value)) return &slots_[at].value;
    }
    return nullptr;
  }

 private:
  static constexpr uint64_t kFree = UINT64_MAX;

  struct Slot {
    uint64_t key = kFree;
    Value value{};
  };

  /// Fibonacci hashing.
  [[nodiscard]] size_t home_of(uint64_t key) const {
    return key * 0x9E3779B97F4A7C15 >> (64 - std::countr_zero(slots_.size()));
  }
  [[nodiscard]] size_t after(size_t at) const { return (at + 1) & (slots_.size() - 1); }

  std::vector<Slot> slots_;
};

}  // namespace dllama
