// The forms in which model files store weights.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "kernels/half.h"
#include "kernels/range.h"

namespace dllama {

static_assert(std::endian::native == std::endian::little, "files and frames are read in place");

/// Columns that are multiplied together. Every matrix's width is a multiple of this, and so is every cut.
inline constexpr size_t kBlock = 32;
inline constexpr size_t kBlocksInSuperblock = 8;
inline constexpr size_t kSuperblock = kBlocksInSuperblock * kBlock;

enum class WeightType : uint8_t { F32, F16, BF16, Q40, Q80, Q41, Q50, Q51, Q2K, Q3K, Q4K, Q5K, Q6K, IQ4NL, IQ4XS };

/// What a quantised type's numbers mean. Kernels know a type by this alone.
///
///   weight = scale * scale factor * level(code) - minimum * minimum factor
///
/// A level is the code itself where there is a minimum, and otherwise the code less half its range. Eight-bit codes are
/// signed levels already.
struct Coding {
  /// 0 for floats.
  uint8_t bits = 0;
  bool has_minimum = false;
  /// If not 0, scale and minimum span a superblock and each group has this many bytes of factors. A single byte for two
  /// factors has the scale's in its low half.
  uint8_t factor_bytes = 0;
  /// In a block.
  uint8_t groups = 1;
  /// Whether levels are looked up in kLevelTable.
  bool uses_table = false;

  [[nodiscard]] constexpr int half_range() const { return uses_table || bits == 8 ? 0 : 1 << bits >> 1; }
};

struct GroupScale {
  float scale;
  float minimum;
};

/// A group's scale and minimum with their factors applied, given its first and second factor byte.
template <Coding Of>
constexpr GroupScale group_scale(float scale, float minimum, int first, int second) {
  if (Of.factor_bytes == 0) return {scale, minimum};
  if (!Of.has_minimum) return {scale * static_cast<float>(first), 0};
  if (Of.factor_bytes == 2) return {scale * static_cast<float>(first), minimum * static_cast<float>(second)};
  return {scale * static_cast<float>(first & 15), minimum * static_cast<float>(first >> 4 & 15)};
}

inline constexpr int8_t kLevelTable[16]{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

struct WeightTypeInfo {
  std::string_view name;
  /// Files store a row as whole units.
  size_t unit_columns;
  size_t unit_bytes;
  Coding coding;

  [[nodiscard]] constexpr bool is_quantized() const { return coding.bits != 0; }
};

/// Indexed by WeightType.
inline constexpr std::array<WeightTypeInfo, 15> kWeightTypes{{
    {"f32", 1, 4},
    {"f16", 1, 2},
    {"bf16", 1, 2},
    {"q40", kBlock, 18, {.bits = 4}},
    {"q80", kBlock, 34, {.bits = 8}},
    {"q4_1", kBlock, 20, {.bits = 4, .has_minimum = true}},
    {"q5_0", kBlock, 22, {.bits = 5}},
    {"q5_1", kBlock, 24, {.bits = 5, .has_minimum = true}},
    {"q2_k", kSuperblock, 84, {.bits = 2, .has_minimum = true, .factor_bytes = 1, .groups = 2}},
    {"q3_k", kSuperblock, 110, {.bits = 3, .factor_bytes = 1, .groups = 2}},
    {"q4_k", kSuperblock, 144, {.bits = 4, .has_minimum = true, .factor_bytes = 2}},
    {"q5_k", kSuperblock, 176, {.bits = 5, .has_minimum = true, .factor_bytes = 2}},
    {"q6_k", kSuperblock, 210, {.bits = 6, .factor_bytes = 1, .groups = 2}},
    {"iq4_nl", kBlock, 18, {.bits = 4, .uses_table = true}},
    {"iq4_xs", kSuperblock, 136, {.bits = 4, .factor_bytes = 1, .uses_table = true}},
}};

inline constexpr std::array kAllTypes = [] {
  std::array<WeightType, kWeightTypes.size()> types{};
  for (size_t index = 0; index < types.size(); ++index) types[index] = static_cast<WeightType>(index);
  return types;
}();

/// Weights can be converted to the first this many types.
inline constexpr size_t kEncodableTypes = 5;

constexpr const WeightTypeInfo& info(WeightType type) { return kWeightTypes[static_cast<size_t>(type)]; }

/// Where the units that hold those columns lie in a stored row.
constexpr Range stored_bytes(WeightType type, Range columns) {
  return columns.in_units(info(type).unit_columns).times(info(type).unit_bytes);
}

constexpr size_t row_bytes(WeightType type, size_t columns) { return stored_bytes(type, {0, columns}).size(); }

/// Calls `visit` with the type as a compile-time constant.
template <class Visit>
void with_type(WeightType type, Visit visit) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    ((type == static_cast<WeightType>(I) ? visit(std::integral_constant<WeightType, static_cast<WeightType>(I)>{})
                                         : void()),
     ...);
  }(std::make_index_sequence<kWeightTypes.size()>{});
}

/// For the three types that are not quantised.
template <WeightType Type>
using StoredFloat =
    std::conditional_t<Type == WeightType::F32, float, std::conditional_t<Type == WeightType::F16, Half, BrainHalf>>;

/// Partial sums travel in this form too.
struct BlockQ80 {
  Half scale;
  int8_t values[kBlock];
};

}  // namespace dllama
