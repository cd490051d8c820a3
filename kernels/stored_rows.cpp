#include "kernels/stored_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/stored_blocks.h"

namespace dllama {
namespace {

using stored::kHalfBlock;

/// Weights 0 to 15 in the low nibbles and 16 to 31 in the high ones, offset by 8.
struct BlockQ40 {
  Half scale;
  uint8_t nibbles[kHalfBlock];
};

template <WeightType Type>
void decode_block(const stored::Block& block, float* values) {
  constexpr Coding kCoding = info(Type).coding;
  for (size_t half = 0; half < 2; ++half) {
    const auto first = static_cast<int8_t>(block.factor_bytes[half % kCoding.groups]);
    const GroupScale group =
        group_scale<kCoding>(to_float(block.scale), to_float(block.minimum), first, block.factor_bytes[1]);
    for (size_t i = 0; i < kHalfBlock; ++i) {
      const auto code = static_cast<int8_t>(block.codes[half][i]);
      const int level =
          kCoding.uses_table ? kLevelTable[code] : code - (kCoding.has_minimum ? 0 : kCoding.half_range());
      values[half * kHalfBlock + i] = group.scale * static_cast<float>(level) - group.minimum;
    }
  }
}

void encode(const float* value, Half& stored) { stored = to_half(*value); }
void encode(const float* value, BrainHalf& stored) { stored = to_brain_half(*value); }
void encode(const float* value, float& stored) { stored = *value; }

/// The first value of the largest magnitude. Magnitudes compare as integers, which vectorises.
float extreme_of_block(const float* values) {
  const auto magnitude = [](float value) { return std::bit_cast<int32_t>(value) & INT32_MAX; };
  int32_t largest = 0;
  for (size_t i = 0; i < kBlock; ++i) largest = std::max(largest, magnitude(values[i]));
  return *std::find_if(values, values + kBlock, [&](float value) { return magnitude(value) == largest; });
}

float reciprocal(float scale) { return std::isnormal(scale) ? 1.0F / scale : 0.0F; }

void encode(const float* values, BlockQ40& block) {
  const float scale = extreme_of_block(values) / -8.0F;
  const float inverse = reciprocal(scale);
  const auto code = [&](size_t i) { return static_cast<int>(std::min(15.0F, values[i] * inverse + 8.5F)); };
  block.scale = to_half(scale);
  for (size_t i = 0; i < kHalfBlock; ++i) block.nibbles[i] = static_cast<uint8_t>(code(i) | code(i + kHalfBlock) << 4);
}

void encode(const float* values, BlockQ80& block) {
  const float scale = std::abs(extreme_of_block(values)) / 127.0F;
  const float inverse = reciprocal(scale);
  block.scale = to_half(scale);
  for (size_t i = 0; i < kBlock; ++i) {
    block.values[i] = static_cast<int8_t>(std::min(127.0F, values[i] * inverse + std::copysign(0.5F, values[i])));
  }
}

template <class Unit, size_t Columns>
void encode_units(std::span<const float> values, std::byte* stored) {
  for (size_t i = 0; i < values.size() / Columns; ++i) {
    Unit unit;
    encode(&values[i * Columns], unit);
    std::memcpy(stored + i * sizeof unit, &unit, sizeof unit);
  }
}

}  // namespace

void decode_row(WeightType type, const std::byte* stored, std::span<float> values, size_t first_column) {
  with_type(type, [=](auto known) {
    if constexpr (info(known).is_quantized()) {
      const size_t first = first_column % info(known).unit_columns / kBlock;
      for (size_t i = 0; i < values.size() / kBlock; ++i) {
        decode_block<known>(stored::block_at<known>(stored, first + i), &values[i * kBlock]);
      }
    } else {
      const auto* bytes = reinterpret_cast<const uint8_t*>(stored);
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = to_float(stored::read<StoredFloat<known>>(bytes + i * sizeof(StoredFloat<known>)));
      }
    }
  });
}

void encode_row(WeightType type, std::span<const float> values, std::byte* stored) {
  with_type(type, [=](auto known) {
    if constexpr (known == WeightType::Q40) encode_units<BlockQ40, kBlock>(values, stored);
    if constexpr (known == WeightType::Q80) encode_units<BlockQ80, kBlock>(values, stored);
    if constexpr (!info(known).is_quantized()) encode_units<StoredFloat<known>, 1>(values, stored);
  });
}

void convert_row(WeightType from, const std::byte* source, WeightType to, std::byte* target, Range columns) {
  if (from == to) {
    std::memcpy(target, source, stored_bytes(to, columns).size());
    return;
  }
  std::array<float, 2 * kSuperblock> buffer;
  for (size_t done = 0; done < columns.size(); done += buffer.size()) {
    const std::span values(buffer.data(), std::min(buffer.size(), columns.size() - done));
    decode_row(from, source + row_bytes(from, done), values, columns.begin);
    encode_row(to, values, target + row_bytes(to, done));
  }
}

}  // namespace dllama
