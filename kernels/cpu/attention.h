// Attention over one span of an F16 cache, and the writing of that cache.
#pragma once

#include "kernels/cpu/float_matmul.h"

namespace dllama {
namespace {

/// Values saturate, because attention multiplies hidden positions by zero and so needs the whole cache finite.
__attribute__((flatten)) inline bool store_position(const float* key, const float* value, size_t head_size, size_t slot,
                                                    Half* page) {
  bool are_numbers = true;
  const auto saturated = [&](Floats x) {
    are_numbers &= !xsimd::any(xsimd::isnan(x));
    const Floats limit(kLargestHalf);
    return xsimd::select(xsimd::abs(x) <= limit, x, xsimd::copysign(limit, x));
  };
  Half* values = page + (kPagePositions + slot) * head_size;
  for (size_t channel = 0; channel < head_size; channel += kLanes) {
    Half keys[kLanes];
    store(saturated(load(key + channel)), keys);
    for (size_t lane = 0; lane < kLanes; ++lane) page[(channel + lane) * kPagePositions + slot] = keys[lane];
    store(saturated(load(value + channel)), values + channel);
  }
  return are_numbers;
}

/// Turns the visible scores into exp(score - maximum), and the rest of `all` into zero.
__attribute__((flatten)) inline SoftmaxPart exponentiate(float* scores, Visible visible, Range all) {
  const Range padded = Range{visible.begin, visible.end}.in_units(kLanes).times(kLanes);
  for (size_t i = padded.begin; i < visible.begin; ++i) scores[i] = -__builtin_inff();
  for (size_t i = visible.end; i < padded.end; ++i) scores[i] = -__builtin_inff();
  Floats maxima = load(scores + padded.begin);
  for (size_t i = padded.begin + kLanes; i < padded.end; i += kLanes) maxima = xsimd::max(maxima, load(scores + i));
  const float maximum = max_of(maxima);
  Floats sums(0.0F);
  for (size_t i = padded.begin; i < padded.end; i += kLanes) {
    const Floats weights = exp_of_nonpositive(load(scores + i) - maximum);
    weights.store_unaligned(scores + i);
    sums += weights;
  }
  for (size_t i = all.begin; i < padded.begin; ++i) scores[i] = 0.0F;
  for (size_t i = padded.end; i < all.end; ++i) scores[i] = 0.0F;
  return {maximum, sum_of(sums)};
}

__attribute__((flatten)) inline void attend(const AttentionSpan& span) {
  const size_t positions = span.visible[span.query_count - 1].end;
  const Range pages = Range{span.visible[0].begin, positions}.in_units(kPagePositions);
  const auto values_of = [&](size_t page) { return span.pages[page] + kPagePositions * span.head_size; };

  for (size_t page = pages.begin; page < pages.end; ++page) {
    multiply_floats<Half>({span.pages[page],
                           page + 1 < pages.end ? span.pages[page + 1] : values_of(pages.begin),
                           span.head_size,
                           kPagePositions,
                           span.queries,
                           span.head_size,
                           {span.scores + page * kPagePositions, kSpanPositions}},
                          span.query_count);
  }
  for (size_t query = 0; query < span.query_count; ++query) {
    span.parts[query] = exponentiate(span.scores + query * kSpanPositions, span.visible[query],
                                     {pages.begin * kPagePositions, positions});
  }
  for (size_t page = pages.begin; page < pages.end; ++page) {
    const bool last = page + 1 == pages.end;
    multiply_floats<Half>({values_of(page),
                           last ? span.next_page : values_of(page + 1),
                           last ? positions - page * kPagePositions : kPagePositions,
                           span.head_size,
                           span.scores + page * kPagePositions,
                           kSpanPositions,
                           {span.values, span.head_size, page > pages.begin}},
                          span.query_count);
  }
}

}  // namespace
}  // namespace dllama
