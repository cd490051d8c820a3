// The kernels that work on blocks of 32 floats: quantising, and the sampler's summaries.
#pragma once

#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

constexpr size_t kBlockVectors = kBlock / kLanes;
/// A maximum would lose a NaN.
constexpr auto kNanAsInfinity = [](Floats x) { return xsimd::select(xsimd::isnan(x), Floats(__builtin_inff()), x); };
constexpr auto kMagnitude = [](Floats x) { return kNanAsInfinity(xsimd::abs(x)); };

/// Folds a block into one vector, lane by lane.
template <class Map, class Combine>
DLLAMA_INLINE inline Floats over_block(const float* values, Map map, Combine combine) {
  Floats result = map(load(values));
  for (size_t i = kLanes; i < kBlock; i += kLanes) result = combine(result, map(load(values + i)));
  return result;
}

/// Lane i folds block i, for the first `count` lanes.
template <class Map, class Combine>
DLLAMA_INLINE inline Floats fold_blocks(const float* values, size_t count, Map map, Combine combine) {
  Floats vectors[kLanes];
  for (size_t i = 0; i < kLanes; ++i)
    vectors[i] = i < count ? over_block(values + i * kBlock, map, combine) : Floats(0.0F);
  return fold_each(vectors, combine);
}

/// Calls body(first block, count) for runs of up to kLanes blocks.
template <class Body>
DLLAMA_INLINE inline void for_each_run(size_t values, Body body) {
  const size_t blocks = values / kBlock;
  for (size_t first = 0; first < blocks; first += kLanes)
    body(first, blocks - first < kLanes ? blocks - first : kLanes);
}

/// Zero for a scale so small that its inverse could overflow.
inline Floats inverse_of(Floats scales) {
  return xsimd::select(scales > Floats(1e-30F), Floats(1.0F) / scales, Floats(0.0F));
}

/// Rounds the block's values times `inverse` to even, and writes them both ways.
DLLAMA_INLINE inline void round_block(const float* values, Floats inverse, Floats (&rounded)[kBlockVectors],
                                      int8_t* codes) {
  for (size_t i = 0; i < kBlockVectors; ++i) {
    rounded[i] = load(values + i * kLanes) * inverse + kRounder - kRounder;
    store(rounded[i], codes + i * kLanes);
  }
}

/// Quantises up to Most blocks, with a lane for each block's sums. Those are exact, so any Most gives the same bits.
template <class Isa, size_t Most>
DLLAMA_INLINE inline void quantize_run(const float* values, size_t run, ActivationBlock* blocks, size_t stride) {
  const auto fold_run = [&](Floats(&vectors)[Most], auto combine) DLLAMA_INLINE {
    if constexpr (Most == 1) {
      return raw(Floats(fold(vectors[0], combine)));
    } else {
      for (size_t i = run; i < Most; ++i) vectors[i] = Floats(0.0F);
      return raw(fold_each(vectors, combine));
    }
  };
  Floats magnitudes[Most];
  for (size_t i = 0; i < run; ++i) magnitudes[i] = over_block(values + i * kBlock, kMagnitude, kMaximum);
  const RawFloats exact_scales = fold_run(magnitudes, kMaximum) * (1.0F / Isa::kLargestActivation);
  // With two bits less, a scale's product with kRounder is exact.
  const auto scales = reinterpret_cast<RawFloats>(reinterpret_cast<Ints>(exact_scales) & ~3);
  const RawFloats inverses = raw(inverse_of(from_raw(scales)));
  Floats half_sums[2][Most];
  Floats start_terms[Most];
  for (size_t i = 0; i < run; ++i) {
    Floats rounded[kBlockVectors];
    round_block(values + i * kBlock, Floats(inverses[i]), rounded, blocks[i * stride].values);
    for (size_t v = 0; v < kBlockVectors; ++v) {
      Floats& sum = half_sums[2 * v / kBlockVectors][i];
      sum = v % (kBlockVectors / 2) == 0 ? rounded[v] : sum + rounded[v];
    }
    start_terms[i] = Isa::start_terms(rounded);
  }
  const RawFloats starts = fold_run(start_terms, kSum) + kRounder;
  const RawFloats first_half_sums = fold_run(half_sums[0], kSum);
  const RawFloats sums = first_half_sums + fold_run(half_sums[1], kSum);
  const RawFloats scaled_starts = -starts * scales;
  const RawFloats scaled_sums = sums * scales;
  const RawFloats scaled_first_half_sums = first_half_sums * scales;
  const auto nibble_starts = reinterpret_cast<Ints>(starts - 8 * sums);
  const Ints whole_sums = __builtin_convertvector(sums, Ints);
  const Ints whole_first_half_sums = __builtin_convertvector(first_half_sums, Ints);
  for (size_t i = 0; i < run; ++i) {
    ActivationBlock& block = blocks[i * stride];
    block.scale = scales[i];
    block.scaled_start = scaled_starts[i];
    block.nibble_start = nibble_starts[i];
    block.sum = static_cast<int16_t>(whole_sums[i]);
    block.first_half_sum = static_cast<int16_t>(whole_first_half_sums[i]);
    block.scaled_sum = scaled_sums[i];
    block.scaled_first_half_sum = scaled_first_half_sums[i];
  }
}

template <class Isa>
__attribute__((flatten)) void quantize(const float* values, size_t count, ActivationBlock* blocks, size_t stride) {
  if (count == kBlock) return quantize_run<Isa, 1>(values, 1, blocks, stride);
  for_each_run(count, [&](size_t first, size_t run) {
    quantize_run<Isa, kLanes>(values + first * kBlock, run, blocks + first * stride, stride);
  });
}

constexpr float kOutlierRatio = 8;

/// Counts, lane by lane, the values that are within kOutlierRatio of the block's largest.
inline Floats count_near_largest(const float* block, float largest) {
  const auto is_near = [&](Floats x) {
    return xsimd::select(xsimd::abs(x) > Floats(largest / kOutlierRatio), Floats(1.0F), Floats(0.0F));
  };
  return over_block(block, is_near, kSum);
}

/// Moves values from the block to the list for as long as a few of them stand far above the rest.
inline Outlier* take_outliers(float* block, size_t first_index, Outlier* outliers) {
  for (const Outlier* const limit = outliers + kMostOutliersInBlock;;) {
    const float largest = max_of(over_block(block, kMagnitude, kMaximum));
    const auto count = static_cast<ptrdiff_t>(sum_of(count_near_largest(block, largest)));
    if (count == 0 || count > limit - outliers) return outliers;
    for (size_t i = 0; i < kBlock; ++i) {
      if (!(__builtin_fabsf(block[i]) > largest / kOutlierRatio)) continue;
      *outliers++ = {static_cast<uint32_t>(first_index + i), block[i]};
      block[i] = 0;
    }
  }
}

__attribute__((flatten)) inline size_t encode_q80(const float* values, size_t count, BlockQ80* blocks,
                                                  Outlier* outliers) {
  Outlier* next_outlier = outliers;
  for_each_run(count, [&](size_t first, size_t run) {
    float copy[kLanes * kBlock];
    const float* source = values + first * kBlock;
    RawFloats largest = raw(fold_blocks(source, run, kMagnitude, kMaximum));
    Floats counts[kLanes];
    for (size_t i = 0; i < kLanes; ++i)
      counts[i] = i < run ? count_near_largest(source + i * kBlock, largest[i]) : Floats(kBlock);
    if (xsimd::any(fold_each(counts, kSum) <= Floats(kMostOutliersInBlock))) {
      source = static_cast<float*>(std::memcpy(copy, source, run * kBlock * sizeof(float)));
      for (size_t i = 0; i < run; ++i)
        next_outlier = take_outliers(copy + i * kBlock, (first + i) * kBlock, next_outlier);
      largest = raw(fold_blocks(source, run, kMagnitude, kMaximum));
    }
    // The margins keep a rounded scale from falling below the exact one, which would overflow a code.
    Half scales[kLanes];
    store(from_raw(largest * (1.001F / 127.0F) + 0x1p-25F), scales);
    const RawFloats inverses = raw(inverse_of(load(scales)));
    for (size_t i = 0; i < run; ++i) {
      Floats rounded[kBlockVectors];
      blocks[first + i].scale = scales[i];
      round_block(source + i * kBlock, Floats(inverses[i]), rounded, blocks[first + i].values);
    }
  });
  return static_cast<size_t>(next_outlier - outliers);
}

__attribute__((flatten)) inline void add_q80(const BlockQ80* blocks, size_t count, float* sums) {
  for (const float* end = sums + count; sums != end; sums += kBlock, ++blocks) {
    const Floats scale(to_float(blocks->scale));
    for (size_t i = 0; i < kBlock; i += kLanes) {
      (load(sums + i) + load(blocks->values + i) * scale).store_unaligned(sums + i);
    }
  }
}

template <class Map, class Combine>
DLLAMA_INLINE inline void summarize_blocks(const float* values, size_t count, Map map, Combine combine,
                                           float* results) {
  for_each_run(count, [&](size_t first, size_t run) {
    const RawFloats folded = raw(fold_blocks(values + first * kBlock, run, map, combine));
    for (size_t i = 0; i < run; ++i) results[first + i] = folded[i];
  });
}

__attribute__((flatten)) inline void block_maxima(const float* values, size_t count, float* maxima) {
  summarize_blocks(values, count, kNanAsInfinity, kMaximum, maxima);
}

__attribute__((flatten)) inline void block_masses(const float* values, size_t count, float maximum, float factor,
                                                  float floor, float* masses) {
  const auto mass = [&](Floats x) {
    return xsimd::select(x > Floats(floor), exp_of_nonpositive((x - maximum) * factor), Floats(0.0F));
  };
  summarize_blocks(values, count, mass, kSum, masses);
}

}  // namespace
}  // namespace dllama
