// The kernels that walk one row of floats.
#pragma once

#include "kernels/cpu/blockwise.h"

namespace dllama {
namespace {

__attribute__((flatten)) inline float weigh(const float* values, const float* weights, size_t count, float* output) {
  Floats squares(0.0F);
  for (size_t block = 0; block < count; block += kBlock) {
    squares += over_block(
        values + block, [](Floats x) { return x * x; }, kSum);
    for (size_t i = block; i < block + kBlock; i += kLanes)
      (load(values + i) * load(weights + i)).store_unaligned(output + i);
  }
  return sum_of(squares);
}

__attribute__((flatten)) inline void swiglu(float* gate, const float* up, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats x = load(gate + i);
    const Floats decay = exp_of_nonpositive(-xsimd::abs(x));
    const Floats silu = xsimd::select(x < Floats(0.0F), x * decay, x) / (decay + 1.0F);
    (silu * load(up + i)).store_unaligned(gate + i);
  }
}

__attribute__((flatten)) inline void blend(float* target, float target_factor, const float* source, float source_factor,
                                           size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    (load(target + i) * target_factor + load(source + i) * source_factor).store_unaligned(target + i);
  }
}

inline void rotate(const float* __restrict head, const float* __restrict turns, size_t head_size, RopeLayout layout,
                   float factor, float* __restrict output) {
  const size_t pairs = head_size / 2;
  const auto turn = [&](size_t pair, size_t first, size_t second) DLLAMA_INLINE {
    const float cosine = turns[pair] * factor;
    const float sine = turns[pairs + pair] * factor;
    output[first] = head[first] * cosine - head[second] * sine;
    output[second] = head[first] * sine + head[second] * cosine;
  };
  if (layout == RopeLayout::Halves) {
    for (size_t pair = 0; pair < pairs; ++pair) turn(pair, pair, pairs + pair);
  } else {
    for (size_t pair = 0; pair < pairs; ++pair) turn(pair, 2 * pair, 2 * pair + 1);
  }
}

}  // namespace
}  // namespace dllama
