// The forms in which model files store weights.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "kernels/half.h"

namespace dllama {

static_assert(std::endian::native == std::endian::little, "files and frames are read in place");

/// Columns that share a scale. Every matrix's width is a multiple of this.
inline constexpr size_t kBlock = 32;

enum class WeightType : uint8_t { F32, F16, BF16, Q40, Q80 };

/// Weights 0 to 15 in the low nibbles and 16 to 31 in the high ones, offset by 8.
struct BlockQ40 {
  Half scale;
  uint8_t nibbles[kBlock / 2];
};

struct BlockQ80 {
  Half scale;
  int8_t values[kBlock];
};

struct WeightTypeInfo {
  std::string_view name;
  size_t block_bytes;
  bool quantized;
};

/// Indexed by WeightType.
inline constexpr std::array<WeightTypeInfo, 5> kWeightTypes{{
    {"f32", kBlock * sizeof(float), false},
    {"f16", kBlock * sizeof(Half), false},
    {"bf16", kBlock * sizeof(BrainHalf), false},
    {"q40", sizeof(BlockQ40), true},
    {"q80", sizeof(BlockQ80), true},
}};

constexpr const WeightTypeInfo& info(WeightType type) { return kWeightTypes[static_cast<size_t>(type)]; }

constexpr size_t row_bytes(WeightType type, size_t columns) { return columns * info(type).block_bytes / kBlock; }

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace dllama
