// The float sums of a register tile: Rows activation rows by Vectors * kLanes outputs.
#pragma once

#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

/// The last three fields are as in Product.
struct TileOutput {
  float* values;
  size_t stride;
  bool accumulate = false;
  const float* factors = nullptr;
  const float* bias = nullptr;

  [[nodiscard]] TileOutput at(size_t row, size_t column) const {
    return {values + row * stride + column, stride, accumulate, factors != nullptr ? factors + row : nullptr,
            bias != nullptr ? bias + column : nullptr};
  }
};

inline TileOutput output_of(const Product& product) {
  return {product.output, product.output_stride, product.accumulate, product.factors, product.bias};
}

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
      const Floats value = sums[r][v] * factor;
      (output.bias != nullptr ? value + load(output.bias + v * kLanes) : value)
          .store_unaligned(output.values + r * output.stride + v * kLanes);
    });
  });
}

}  // namespace
}  // namespace dllama
