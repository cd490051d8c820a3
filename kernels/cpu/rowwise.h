// The kernels that walk one row of floats.
#pragma once

#include "kernels/cpu/blockwise.h"

namespace dllama {
namespace {

__attribute__((flatten)) inline float weigh(const float* values, const float* weights, size_t count, float* output) {
  Floats squares(0.0F);
  for (size_t block = 0; block < count; block += kBlock) {
    squares += over_block(values + block, [](Floats x) { return x * x; }, kSum);
    for (size_t i = block; i < block + kBlock; i += kLanes)
      (load(values + i) * load(weights + i)).store_unaligned(output + i);
  }
  return sum_of(squares);
}

__attribute__((flatten)) inline float ordered_dot(const float* left, const float* right, size_t count) {
  Floats sums[kBlockVectors];
  for (Floats& sum : sums) sum = Floats(0.0F);
  for (const float* end = left + count; left != end; left += kBlock, right += kBlock) {
    unroll<kBlockVectors>([&](auto v) { sums[v] += load(left + v * kLanes) * load(right + v * kLanes); });
  }
  for (size_t half = kBlockVectors / 2; half > 0; half /= 2) {
    for (size_t v = 0; v < half; ++v) sums[v] += sums[v + half];
  }
  return sum_of(sums[0]);
}

__attribute__((flatten)) inline void standardize(const float* values, const float* weights, const float* bias,
                                                 float epsilon, size_t count, float* output) {
  const auto mean_of = [&](auto map) {
    Floats sums(0.0F);
    for (size_t block = 0; block < count; block += kBlock) sums += over_block(values + block, map, kSum);
    return sum_of(sums) / static_cast<float>(count);
  };
  const float mean = mean_of([](Floats x) { return x; });
  const float factor = 1 / __builtin_sqrtf(mean_of([&](Floats x) { return (x - mean) * (x - mean); }) + epsilon);
  for (size_t i = 0; i < count; i += kLanes) {
    multiply_add((load(values + i) - mean) * factor, load(weights + i), load(bias + i)).store_unaligned(output + i);
  }
}

__attribute__((flatten)) inline void activate(Curve curve, float* values, const float* factors, size_t count) {
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats x = load(values + i);
    const Floats decay = exp_of_nonpositive(-xsimd::abs(x) * multiply_add(x * curve.cubic, x, Floats(curve.linear)));
    const Floats y = xsimd::select(x < Floats(0.0F), x * decay, x) / (decay + 1.0F);
    (factors != nullptr ? y * load(factors + i) : y).store_unaligned(values + i);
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
