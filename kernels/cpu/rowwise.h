// The kernels that walk one row of floats.
#pragma once

#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

/// Folds a block into one vector, lane by lane.
template <class Map, class Combine>
DLLAMA_INLINE inline Floats over_block(const float* values, Map map, Combine combine) {
  Floats result = map(load(values));
  for (size_t i = kLanes; i < kBlock; i += kLanes) result = combine(result, map(load(values + i)));
  return result;
}

template <class Map>
DLLAMA_INLINE inline float block_maximum(const float* values, Map map) {
  return max_of(over_block(values, map, [](Floats a, Floats b) { return xsimd::max(a, b); }));
}

inline float largest_magnitude(const float* block) {
  return block_maximum(block, [](Floats x) { return xsimd::abs(x); });
}

/// Writes the block's values over `scale`, rounded to even, and returns them summed lane by lane.
inline Floats round_block(const float* values, float scale, int8_t* codes) {
  const Floats inverse(scale > 1e-30F ? 1.0F / scale : 0.0F);
  const Floats rounder(0x1.8p23F);
  Floats sums(0.0F);
  for (size_t i = 0; i < kBlock; i += kLanes) {
    const Floats rounded = load(values + i) * inverse + rounder - rounder;
    store(rounded, codes + i);
    sums += rounded;
  }
  return sums;
}

__attribute__((flatten)) inline void quantize(const float* values, size_t count, ActivationBlock* blocks) {
  for (const float* end = values + count; values != end; values += kBlock, ++blocks) {
    blocks->scale = largest_magnitude(values) * (1.0F / 127.0F);
    blocks->nibble_bias = -8 * static_cast<int32_t>(sum_of(round_block(values, blocks->scale, blocks->values)));
  }
}

inline size_t count_above(const float* block, float magnitude) {
  const auto is_above = [&](Floats x) {
    return xsimd::select(xsimd::abs(x) > Floats(magnitude), Floats(1.0F), Floats(0.0F));
  };
  return static_cast<size_t>(sum_of(over_block(block, is_above, [](Floats a, Floats b) { return a + b; })));
}

__attribute__((flatten)) inline size_t encode_q80(const float* values, size_t count, BlockQ80* blocks,
                                                  Outlier* outliers) {
  constexpr float kOutlierRatio = 8;
  size_t found = 0;
  for (size_t first = 0; first < count; first += kBlock, ++blocks) {
    float block[kBlock];
    std::memcpy(block, values + first, sizeof block);
    float largest = largest_magnitude(block);
    for (const size_t most = found + kMostOutliersInBlock;; largest = largest_magnitude(block)) {
      const size_t near_largest = count_above(block, largest / kOutlierRatio);
      if (near_largest == 0 || found + near_largest > most) break;
      for (size_t i = 0; i < kBlock; ++i) {
        if (!(__builtin_fabsf(block[i]) > largest / kOutlierRatio)) continue;
        outliers[found++] = {static_cast<uint32_t>(first + i), block[i]};
        block[i] = 0;
      }
    }
    // The margins keep the rounded scale from falling below the exact one, which would overflow a code.
    blocks->scale = to_half(largest * (1.001F / 127.0F) + 0x1p-25F);
    round_block(block, to_float(blocks->scale), blocks->values);
  }
  return found;
}

__attribute__((flatten)) inline void add_q80(const BlockQ80* blocks, size_t count, float* sums) {
  for (const float* end = sums + count; sums != end; sums += kBlock, ++blocks) {
    const Floats scale(to_float(blocks->scale));
    for (size_t i = 0; i < kBlock; i += kLanes) {
      (load(sums + i) + load(blocks->values + i) * scale).store_unaligned(sums + i);
    }
  }
}

__attribute__((flatten)) inline void rms_norm(const float* values, const float* weights, size_t count, float epsilon,
                                              float* output) {
  Floats squares(0.0F);
  for (size_t i = 0; i < count; i += kBlock) {
    squares += over_block(
        values + i, [](Floats x) { return x * x; }, [](Floats a, Floats b) { return a + b; });
  }
  const Floats factor(1.0F / __builtin_sqrtf(sum_of(squares) / static_cast<float>(count) + epsilon));
  for (size_t i = 0; i < count; i += kLanes) {
    (load(values + i) * factor * load(weights + i)).store_unaligned(output + i);
  }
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

__attribute__((flatten)) inline void block_maxima(const float* values, size_t count, float* maxima) {
  for (size_t i = 0; i < count; i += kBlock) maxima[i / kBlock] = block_maximum(values + i, [](Floats x) { return x; });
}

__attribute__((flatten)) inline void block_masses(const float* values, size_t count, float maximum, float factor,
                                                  float floor, float* masses) {
  const auto mass = [&](Floats x) {
    return xsimd::select(x > Floats(floor), exp_of_nonpositive((x - maximum) * factor), Floats(0.0F));
  };
  for (size_t i = 0; i < count; i += kBlock) {
    masses[i / kBlock] = sum_of(over_block(values + i, mass, [](Floats a, Floats b) { return a + b; }));
  }
}

}  // namespace
}  // namespace dllama
