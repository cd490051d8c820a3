// Conversion of rows as files store them. Stored bytes need no alignment.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/weight_type.h"

namespace dllama {

/// Rows of a stored matrix, `stride` bytes apart.
struct StoredRows {
  const std::byte* data = nullptr;
  size_t stride = 0;
  size_t count = 0;
};

/// For a quantised type, `values` must hold whole blocks.
void decode_row(WeightType type, const std::byte* stored, std::span<float> values);
void encode_row(WeightType type, std::span<const float> values, std::byte* stored);

/// `columns` must be whole blocks.
void convert_row(WeightType from, const std::byte* source, WeightType to, std::byte* target, size_t columns);

}  // namespace dllama
