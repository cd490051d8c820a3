// How each quantised type lays out its numbers in a file. A new type is an entry in kWeightTypes and an `unpack` here.
#pragma once

#include <cstring>

#include "kernels/weight_type.h"

namespace dllama::stored {

inline constexpr size_t kHalfBlock = kBlock / 2;
using Sixteen = uint8_t __attribute__((vector_size(kHalfBlock)));
using Codes = std::array<Sixteen, 2>;

/// One block's numbers, in the terms of Coding.
struct Block {
  Codes codes;
  Half scale;
  Half minimum{};
  /// Group by group, and the scale's before the minimum's.
  std::array<int, 2> factor_bytes{};
};

template <class T>
inline T read(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Sixteen bytes, with the first sixteen codes in their low nibbles.
inline Codes nibbles(const uint8_t* bytes) { return {read<Sixteen>(bytes) & 15, read<Sixteen>(bytes) >> 4}; }

/// The `index`th field of `Width` bits in each of 32 bytes.
template <unsigned Width>
inline Codes fields(const uint8_t* bytes, size_t index) {
  using Pairs = uint16_t __attribute__((vector_size(kHalfBlock)));
  const auto half = [&](const uint8_t* start) {
    return reinterpret_cast<Sixteen>(read<Pairs>(start) >> static_cast<int>(Width * index)) &
           uint8_t{(1U << Width) - 1};
  };
  return {half(bytes), half(bytes + kHalfBlock)};
}

/// The 32 bits of four bytes.
inline Codes bits(const uint8_t* bytes) {
  using Eights = uint64_t __attribute__((vector_size(kHalfBlock)));
  const auto half = [](uint64_t first, uint64_t second) {
    const Eights picked = Eights{first * 0x0101010101010101U, second * 0x0101010101010101U} & 0x8040201008040201U;
    return reinterpret_cast<Sixteen>(reinterpret_cast<Sixteen>(picked) != 0) & 1;
  };
  return {half(bytes[0], bytes[1]), half(bytes[2], bytes[3])};
}

template <unsigned LowBits>
inline Codes joined(Codes low, Codes high) {
  return {low[0] | high[0] << LowBits, low[1] | high[1] << LowBits};
}

inline Half negated(Half value) { return static_cast<Half>(static_cast<unsigned>(value) ^ 0x8000U); }

/// Q4_K's and Q5_K's twelve bytes of six-bit factors.
inline std::array<int, 2> paired_factors(const uint8_t* bytes, size_t block) {
  if (block < 4) return {bytes[block] & 63, bytes[block + 4] & 63};
  return {(bytes[block + 4] & 15) | bytes[block - 4] >> 6 << 4, bytes[block + 4] >> 4 | bytes[block] >> 6 << 4};
}

/// The `block`th block of a unit.
template <WeightType Type>
Block unpack(const uint8_t* unit, size_t block);

template <>
inline Block unpack<WeightType::Q40>(const uint8_t* unit, size_t /*block*/) {
  return {nibbles(unit + 2), read<Half>(unit)};
}

template <>
inline Block unpack<WeightType::Q80>(const uint8_t* unit, size_t /*block*/) {
  return {fields<8>(unit + 2, 0), read<Half>(unit)};
}

template <>
inline Block unpack<WeightType::Q41>(const uint8_t* unit, size_t /*block*/) {
  return {nibbles(unit + 4), read<Half>(unit), negated(read<Half>(unit + 2))};
}

template <>
inline Block unpack<WeightType::Q50>(const uint8_t* unit, size_t /*block*/) {
  return {joined<4>(nibbles(unit + 6), bits(unit + 2)), read<Half>(unit)};
}

template <>
inline Block unpack<WeightType::Q51>(const uint8_t* unit, size_t /*block*/) {
  return {joined<4>(nibbles(unit + 8), bits(unit + 4)), read<Half>(unit), negated(read<Half>(unit + 2))};
}

template <>
inline Block unpack<WeightType::Q2K>(const uint8_t* unit, size_t block) {
  return {fields<2>(unit + 16 + block / 4 * 32, block % 4),
          read<Half>(unit + 80),
          read<Half>(unit + 82),
          {unit[2 * block], unit[2 * block + 1]}};
}

template <>
inline Block unpack<WeightType::Q3K>(const uint8_t* unit, size_t block) {
  const auto factor = [bytes = unit + 96](size_t group) {
    return ((bytes[group % 8] >> group / 8 * 4 & 15) | (bytes[8 + group % 4] >> group / 4 * 2 & 3) << 4) - 32;
  };
  return {joined<2>(fields<2>(unit + 32 + block / 4 * 32, block % 4), fields<1>(unit, block)),
          read<Half>(unit + 108),
          {},
          {factor(2 * block), factor(2 * block + 1)}};
}

template <>
inline Block unpack<WeightType::Q4K>(const uint8_t* unit, size_t block) {
  return {fields<4>(unit + 16 + block / 2 * 32, block % 2), read<Half>(unit), read<Half>(unit + 2),
          paired_factors(unit + 4, block)};
}

template <>
inline Block unpack<WeightType::Q5K>(const uint8_t* unit, size_t block) {
  return {joined<4>(fields<4>(unit + 48 + block / 2 * 32, block % 2), fields<1>(unit + 16, block)), read<Half>(unit),
          read<Half>(unit + 2), paired_factors(unit + 4, block)};
}

template <>
inline Block unpack<WeightType::Q6K>(const uint8_t* unit, size_t block) {
  return {joined<4>(fields<4>(unit + block / 4 * 64 + block % 2 * 32, block % 4 / 2),
                    fields<2>(unit + 128 + block / 4 * 32, block % 4)),
          read<Half>(unit + 208),
          {},
          {unit[192 + 2 * block], unit[193 + 2 * block]}};
}

template <>
inline Block unpack<WeightType::IQ4NL>(const uint8_t* unit, size_t block) {
  return unpack<WeightType::Q40>(unit, block);
}

template <>
inline Block unpack<WeightType::IQ4XS>(const uint8_t* unit, size_t block) {
  const int factor = (unit[4 + block / 2] >> block % 2 * 4 & 15) | (read<uint16_t>(unit + 2) >> 2 * block & 3) << 4;
  return {nibbles(unit + 8 + block * kHalfBlock), read<Half>(unit), {}, {factor - 32}};
}

/// The `block`th block from the start of a unit on.
template <WeightType Type>
__attribute__((flatten)) inline Block block_at(const std::byte* units, size_t block) {
  constexpr size_t kBlocks = info(Type).unit_columns / kBlock;
  return unpack<Type>(reinterpret_cast<const uint8_t*>(units) + block / kBlocks * info(Type).unit_bytes,
                      block % kBlocks);
}

}  // namespace dllama::stored
