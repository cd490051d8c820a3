#include "kernels/stored_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace dllama {
namespace {

constexpr size_t kHalfBlock = kBlock / 2;

void decode(Half stored, float* value) { *value = to_float(stored); }
void decode(BrainHalf stored, float* value) { *value = to_float(stored); }
void decode(float stored, float* value) { *value = stored; }

void decode(const BlockQ40& block, float* values) {
  const float scale = to_float(block.scale);
  for (size_t i = 0; i < kHalfBlock; ++i) {
    values[i] = scale * static_cast<float>((block.nibbles[i] & 15) - 8);
    values[i + kHalfBlock] = scale * static_cast<float>((block.nibbles[i] >> 4) - 8);
  }
}

void decode(const BlockQ80& block, float* values) {
  const float scale = to_float(block.scale);
  for (size_t i = 0; i < kBlock; ++i) values[i] = scale * static_cast<float>(block.values[i]);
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
  const auto code = [&](size_t i) { return std::min(15, static_cast<int>(values[i] * inverse + 8.5F)); };
  block.scale = to_half(scale);
  for (size_t i = 0; i < kHalfBlock; ++i) block.nibbles[i] = static_cast<uint8_t>(code(i) | code(i + kHalfBlock) << 4);
}

void encode(const float* values, BlockQ80& block) {
  const float scale = std::abs(extreme_of_block(values)) / 127.0F;
  const float inverse = reciprocal(scale);
  block.scale = to_half(scale);
  for (size_t i = 0; i < kBlock; ++i) {
    block.values[i] = static_cast<int8_t>(values[i] * inverse + std::copysign(0.5F, values[i]));
  }
}

/// Calls `visit` with one storage unit of the type and the number of values in it.
template <class Visit>
void with_unit(WeightType type, Visit visit) {
  using One = std::integral_constant<size_t, 1>;
  using Block = std::integral_constant<size_t, kBlock>;
  switch (type) {
    case WeightType::F32:
      return visit(float{}, One{});
    case WeightType::F16:
      return visit(Half{}, One{});
    case WeightType::BF16:
      return visit(BrainHalf{}, One{});
    case WeightType::Q40:
      return visit(BlockQ40{}, Block{});
    case WeightType::Q80:
      return visit(BlockQ80{}, Block{});
  }
}

}  // namespace

void decode_row(WeightType type, const std::byte* stored, std::span<float> values) {
  with_unit(type, [=](auto unit, auto width) {
    for (size_t i = 0; i < values.size() / width; ++i) {
      std::memcpy(&unit, stored + i * sizeof unit, sizeof unit);
      decode(unit, &values[i * width]);
    }
  });
}

void encode_row(WeightType type, std::span<const float> values, std::byte* stored) {
  with_unit(type, [=](auto unit, auto width) {
    for (size_t i = 0; i < values.size() / width; ++i) {
      encode(&values[i * width], unit);
      std::memcpy(stored + i * sizeof unit, &unit, sizeof unit);
    }
  });
}

void convert_row(WeightType from, const std::byte* source, WeightType to, std::byte* target, size_t columns) {
  if (from == to) {
    std::memcpy(target, source, row_bytes(to, columns));
    return;
  }
  std::array<float, 16 * kBlock> buffer;
  for (size_t done = 0; done < columns; done += buffer.size()) {
    const std::span values(buffer.data(), std::min(buffer.size(), columns - done));
    decode_row(from, source + row_bytes(from, done), values);
    encode_row(to, values, target + row_bytes(to, done));
  }
}

}  // namespace dllama
