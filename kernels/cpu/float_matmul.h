// Float weights times float activations. Each lane owns one output and adds its terms in order, so every tile shape
// gives the same bits. Attention's two products run on this too.
#pragma once

#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/tile_sums.h"
#include "kernels/packing.h"

namespace dllama {
namespace {

/// output[row][i] (+)= the sum over k of input[row][k] * weights[k][i]
template <class Stored>
struct FloatProduct {
  const Stored* weights;  ///< [depth][width]
  const Stored* next;     ///< laid out like `weights`, and prefetched in step with them
  size_t depth;
  size_t width;
  const float* input;
  size_t input_stride;
  TileOutput output;
};

template <size_t Vectors, size_t Rows, class Stored>
__attribute__((noinline, flatten)) void float_tile(const FloatProduct<Stored>& p, size_t row, size_t column) {
  const TileOutput output = p.output.at(row, column);
  const float* input = p.input + row * p.input_stride;
  Floats sums[Rows][Vectors];
  start_sums(sums, output);
  for (size_t k = 0, at = column; k < p.depth; ++k, at += p.width) {
    Floats weights[Vectors];
    unroll<Vectors>([&](auto v) DLLAMA_INLINE {
      if (v * kLanes * sizeof(Stored) % kCacheLine == 0) __builtin_prefetch(p.next + at + v * kLanes, 0, 2);
      weights[v] = load(p.weights + at + v * kLanes);
    });
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      const Floats factor(input[r * p.input_stride + k]);
      unroll<Vectors>([&](auto v) DLLAMA_INLINE { sums[r][v] = multiply_add(weights[v], factor, sums[r][v]); });
    });
  }
  store_sums(sums, output);
}

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr size_t kFloatAccumulators = 24;
#else
constexpr size_t kFloatAccumulators = 12;
#endif

template <class Stored>
void multiply_floats(const FloatProduct<Stored>& product, size_t row_count) {
  for_each_tile<6>(row_count, [&](size_t row, auto rows) {
    constexpr size_t kVectors = rows * 4 <= kFloatAccumulators ? 4 : 2;
    size_t column = 0;
    for (; column + kVectors * kLanes <= product.width; column += kVectors * kLanes) {
      float_tile<kVectors, rows>(product, row, column);
    }
    if constexpr (kVectors * kLanes > kBlock) {
      if (column < product.width) float_tile<kBlock / kLanes, rows>(product, row, column);
    }
  });
}

template <class Stored>
void multiply_float_panels(const Product& product) {
  constexpr size_t kLookahead = 4096 / sizeof(Stored);
  for (size_t panel = 0; panel < product.panel_count; ++panel) {
    const Stored* weights =
        reinterpret_cast<const Stored*>(product.panels) + panel * kPanelRows * product.columns.size();
    multiply_floats<Stored>({weights, weights + kLookahead, product.columns.size(), kPanelRows, product.floats,
                             product.input_stride, output_of(product).at(0, panel * kPanelRows)},
                            product.rows);
  }
}

}  // namespace
}  // namespace dllama
