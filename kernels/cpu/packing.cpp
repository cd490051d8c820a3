#include "kernels/cpu/packing.h"

#include <cstring>

namespace dllama {
namespace {

/// Copies one field of every row to consecutive places, and returns the end of the panel's field.
template <size_t Bytes, class Count>
std::byte* interleave(const std::byte* field, size_t stride, Count rows, std::byte* target) {
  for (size_t row = 0; row < rows; ++row) std::memcpy(target + row * Bytes, field + row * stride, Bytes);
  return target + kPanelRows * Bytes;
}

/// A stored unit is a head of `HeadBytes` followed by `Words` words of four bytes.
template <size_t HeadBytes, size_t Words>
void pack_units(const StoredRows& rows, size_t units, std::byte* panel) {
  const auto pack = [&](auto count) {
    const std::byte* field = rows.data;
    for (size_t unit = 0; unit < units; ++unit) {
      panel = interleave<HeadBytes>(field, rows.stride, count, panel);
      field += HeadBytes;
      for (size_t word = 0; word != Words; ++word, field += 4) panel = interleave<4>(field, rows.stride, count, panel);
    }
  };
  if (rows.count == kPanelRows) return pack(std::integral_constant<size_t, kPanelRows>{});
  std::memset(panel, 0, kPanelRows * units * (HeadBytes + 4 * Words));
  pack(rows.count);
}

}  // namespace

void pack_panel(WeightType type, const StoredRows& rows, size_t columns, std::byte* panel) {
  switch (type) {
    case WeightType::F32:
      return pack_units<sizeof(float), 0>(rows, columns, panel);
    case WeightType::F16:
    case WeightType::BF16:
      return pack_units<sizeof(Half), 0>(rows, columns, panel);
    case WeightType::Q40:
      return pack_units<sizeof(Half), kBlock / 8>(rows, columns / kBlock, panel);
    case WeightType::Q80:
      return pack_units<sizeof(Half), kBlock / 4>(rows, columns / kBlock, panel);
  }
}

}  // namespace dllama
