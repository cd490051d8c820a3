// Random numbers as pure functions of a key, so that no draw depends on the draws before it.
#pragma once

#include <cstdint>

namespace dllama {

/// The `index`th output of SplitMix64 seeded with `key`; it serves as a key in its turn.
constexpr uint64_t derive_key(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ bits >> 27U) * 0x94D049BB133111EBU;
  return bits ^ bits >> 31U;
}

/// Uniform, and strictly between 0 and 1.
constexpr double to_unit_interval(uint64_t key) {
  return (static_cast<double>(static_cast<int64_t>(key >> 12U)) + 0.5) * 0x1p-52;
}

}  // namespace dllama
