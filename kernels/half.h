// 16-bit floats, converted in plain code that gives the same bits as the hardware instructions.
#pragma once

#include <bit>
#include <cstdint>

namespace dllama {

enum class Half : uint16_t {};
enum class BrainHalf : uint16_t {};

inline constexpr float kLargestHalf = 65504.0F;

static inline float to_float(Half half) {
  const auto bits = static_cast<uint32_t>(half);
  const uint32_t magnitude = (bits & 0x7FFFU) << 13U;
  const uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  const uint32_t special = magnitude >= 0x0F800000U ? 0x7F800000U : 0U;
  return std::bit_cast<float>(finite | special | (bits & 0x8000U) << 16U);
}

static inline float to_float(BrainHalf half) { return std::bit_cast<float>(static_cast<uint32_t>(half) << 16U); }

static inline float to_float(float value) { return value; }

/// Rounds to nearest, ties to even.
static inline Half to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16U & 0x8000U;
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  if (magnitude >= 0x47800000U) return static_cast<Half>(sign | (magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U));
  if (magnitude < 0x38800000U) {
    // Adding one half lines a subnormal result up with the low mantissa bits, and rounds it.
    return static_cast<Half>(sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU));
  }
  return static_cast<Half>(sign | (magnitude - 0x38000000U + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U);
}

/// Rounds to nearest, ties to even.
static inline BrainHalf to_brain_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return BrainHalf{0x7FC0};
  return static_cast<BrainHalf>((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

}  // namespace dllama
