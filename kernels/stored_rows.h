// Conversion of rows as files store them. Stored bytes need no alignment.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/weight_type.h"

namespace dllama {

/// Rows of a stored matrix, `stride` bytes apart. Each starts with the unit that holds the first column of interest.
struct StoredRows {
  const std::byte* data = nullptr;
  size_t stride = 0;
  size_t count = 0;
};

/// For a quantised type, `values` must hold whole blocks. `stored` is the unit that holds `first_column`.
void decode_row(WeightType type, const std::byte* stored, std::span<float> values, size_t first_column = 0);
/// The type must be one of the first kEncodableTypes.
void encode_row(WeightType type, std::span<const float> values, std::byte* stored);

/// `source` is the unit that holds the first of the columns.
void convert_row(WeightType from, const std::byte* source, WeightType to, std::byte* target, Range columns);

}  // namespace dllama
