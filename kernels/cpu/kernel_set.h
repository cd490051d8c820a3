// What one instruction set's kernels offer. A row's result never depends on the other rows of a call.
// Every length is a multiple of kBlock unless its comment says otherwise.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/functions.h"
#include "kernels/weight_type.h"

namespace dllama {

/// Q80 activations as one set's integer kernels read them.
///
/// Integer dot products start from the bits of a float near 1.5 * 2^23, where a float's unit is 1. So the finished sum,
/// read as a float, is that number plus the product, and needs no conversion.
struct ActivationBlock {
  int8_t values[kBlock];
  float scale;
  /// Minus the starting number times the scale, which takes it out again.
  float scaled_start;
  /// The starting number less eight times the sum, which makes up for nibbles that are read without their offset.
  int32_t nibble_start;
  /// Of the values.
  int16_t sum;
  int16_t first_half_sum;
  float scaled_sum;
  float scaled_first_half_sum;
};

/// output[row][weight row] = input[row] · weights[weight row], over consecutive panels.
struct Product {
  WeightType type;
  const std::byte* panels;
  size_t panel_count;
  Range columns;                  ///< as they were packed
  const ActivationBlock* blocks;  ///< read for quantised weights
  const float* floats;            ///< read for the others
  size_t input_stride;            ///< in columns
  size_t rows;
  float* output;
  size_t output_stride;
  /// Whether to go on from the sums in `output`, which earlier columns left.
  bool accumulate = false;
  /// If given, each row's finished sums are multiplied by its factor.
  const float* factors = nullptr;
  /// If given, a value for each weight row that is added last.
  const float* bias = nullptr;
};

/// Attention is computed in spans that start at multiples of this, whatever the batch or the thread count.
inline constexpr size_t kSpanPages = 4;
inline constexpr size_t kSpanPositions = kSpanPages * kPagePositions;

/// A softmax over part of the positions: its largest score, and the sum of exp(score - maximum).
struct SoftmaxPart {
  float maximum;
  float sum;
};

/// The positions of a span that a query sees.
struct Visible {
  uint32_t begin;
  uint32_t end;
};

/// Some queries of one KV head against one span of its cache.
struct AttentionSpan {
  /// Each holds keys as [channel][position], then values as [position][channel].
  const Half* pages[kSpanPages];
  const Half* next_page;  ///< to prefetch; any address will do
  size_t head_size;
  size_t query_count;
  const float* queries;    ///< [query][head_size], already scaled
  const Visible* visible;  ///< [query]: never empty, and neither bound ever decreases
  float* scores;           ///< scratch of [query][kSpanPositions]
  float* values;           ///< out: [query][head_size], not yet divided by the sum
  SoftmaxPart* parts;      ///< out: [query]
};

/// A value that dwarfs the others of its block. It is kept apart, since a scale that fits it would erase them.
struct __attribute__((packed)) Outlier {
  uint32_t index;
  float value;
};

inline constexpr size_t kMostOutliersInBlock = 4;

struct KernelSet {
  const char* name;

  void (*multiply)(const Product& product);
  /// Writes every `stride`th block.
  void (*quantize)(const float* values, size_t count, ActivationBlock* blocks, size_t stride);

  /// output = values * weights. Returns the sum of the values' squares, which is the rest of an RMS norm.
  float (*weigh)(const float* values, const float* weights, size_t count, float* output);
  /// The same bits on every device: lane i of 32 adds up every 32nd product, unfused, and the lanes are folded in
  /// halves.
  float (*ordered_dot)(const float* left, const float* right, size_t count);
  /// A layer norm.
  void (*standardize)(const float* values, const float* weights, const float* bias, float epsilon, size_t count,
                      float* output);
  /// values = activation(values) * factors, unless those are null
  void (*activate)(Curve curve, float* values, const float* factors, size_t count);
  /// target = target * target_factor + source * source_factor
  void (*blend)(float* target, float target_factor, const float* source, float source_factor, size_t count);
  /// `turns` holds head_size / 2 cosines, then as many sines.
  void (*rotate)(const float* head, const float* turns, size_t head_size, RopeLayout layout, float factor,
                 float* output);

  /// False if it met a NaN, which it does not store.
  bool (*store_position)(const float* key, const float* value, size_t head_size, size_t slot, Half* page);
  void (*attend)(const AttentionSpan& span);

  /// These two give the same bits in every set. Encoding returns the count of outliers, which are zero in the blocks.
  size_t (*encode_q80)(const float* values, size_t count, BlockQ80* blocks, Outlier* outliers);
  void (*add_q80)(const BlockQ80* blocks, size_t count, float* sums);

  /// The largest of each kBlock values; infinite if one is a NaN.
  void (*block_maxima)(const float* values, size_t count, float* maxima);
  /// For each kBlock values, the sum of exp((value - maximum) * factor) over those above `floor`.
  void (*block_masses)(const float* values, size_t count, float maximum, float factor, float floor, float* masses);
};

}  // namespace dllama
