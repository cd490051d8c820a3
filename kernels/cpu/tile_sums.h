// The float sums of a register tile: Rows activation rows by Vectors * kLanes outputs.
#pragma once

#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

/// The last two fields are as in Product.
struct TileOutput {
  float* values;
  size_t stride;
  bool accumulate = false;
  const float* factors = nullptr;

  [[nodiscard]] TileOutput at(size_t row, size_t column) const {
    return {values + row * stride + column, stride, accumulate, factors != nullptr ? factors + row : nullptr};
  }
};

template <size_t Rows, size_t Vectors>
DLLAMA_INLINE inline void start_sums(Floats (&sums)[Rows][Vectors], const TileOutput& output) {
  unroll<Rows>([&](auto r) DLLAMA_INLINE {
    unroll<Vectors>([&](auto v) DLLAMA_INLINE {
      sums[r][v] = output.accumulate ? load(output.values + r * output.stride + v * kLanes) : Floats(0.0F);
    });
  });
}

template <size_t Rows, size_t Vectors>
DLLAMA_INLINE inline void store_sums(const Floats (&sums)[Rows][Vectors], TileOutput output) {
  unroll<Rows>([&](auto r) DLLAMA_INLINE {
    const Floats factor(output.factors != nullptr ? output.factors[r] : 1.0F);
    unroll<Vectors>([&](auto v) DLLAMA_INLINE {
      (sums[r][v] * factor).store_unaligned(output.values + r * output.stride + v * kLanes);
    });
  });
}

}  // namespace
}  // namespace dllama
