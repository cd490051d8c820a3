// What the GPU's kernels offer, in plain C++. Every pointer is to the GPU's memory, and every width is a multiple of
// kBlock. A call only puts work on the stream; a failure to launch is left as the runtime's last error.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/functions.h"
#include "kernels/packing.h"

struct CUstream_st;

namespace dllama::gpu {

using StreamHandle = CUstream_st*;

/// The rest of a block of Q80 activations.
struct alignas(8) BlockScale {
  float scale;
  /// Of the codes in either half of the block.
  int16_t sums[2];
};

/// Rows of activations, as floats and as Q80.
struct Rows {
  size_t width;
  float* floats;
  int8_t* codes;
  BlockScale* scales;
  /// For each row, what its products are to be multiplied by; null for 1.
  float* factors;

  [[nodiscard]] constexpr Rows from(size_t row) const {
    return {width, floats + row * width, codes + row * width, scales + row * width / kBlock,
            factors != nullptr ? factors + row : nullptr};
  }
};

// Products

/// Panels in Interleave::ForGpu. Those of a stack follow each other.
struct Matrix {
  WeightType type;
  const std::byte* data;
  size_t panel_size;
  size_t panels;
  /// As they were packed.
  Range columns;
  const float* bias;

  [[nodiscard]] constexpr Matrix part(Range range) const {
    return {type,       data + range.begin * panel_size,
            panel_size, range.size(),
            columns,    bias != nullptr ? bias + range.begin * kPanelRows : nullptr};
  }
};

/// Some of the choices that fell on one expert. A choice is `row * active experts + its place among the row's`.
struct ExpertTile {
  uint32_t expert;
  /// In Routes::order.
  uint32_t first;
  /// 0 for a tile that is not needed.
  uint32_t count;
};

struct Routes {
  size_t experts;
  size_t active;
  /// [row][expert]
  float* scores;
  /// By choice.
  uint32_t* chosen;
  float* weights;
  /// The choices, sorted by expert.
  uint32_t* order;
  ExpertTile* tiles;
};

/// How many rows share one pass over the weights.
constexpr size_t rows_in_tile(size_t rows) { return rows == 1 ? 1 : rows <= 4 ? 4 : 8; }

/// Enough for any choice of experts.
constexpr size_t most_expert_tiles(const Routes& routes, size_t rows) {
  const size_t choices = rows * routes.active;
  return std::min(choices, choices / rows_in_tile(rows) + routes.experts);
}

enum class Ending : uint8_t {
  /// The matrices' products become the output's floats, side by side.
  Store,
  /// They are added to those.
  Add,
  /// The output is the activation of the first matrix's product, times the second's if there is one.
  Activate,
};

struct Product {
  Matrix matrices[3];
  size_t matrix_count;
  Rows input;
  size_t rows;
  Ending ending;
  Rows output;
  /// Where the first panel goes in a row of the output.
  size_t first_output = 0;
  Curve curve{};
  /// Given for stacks of experts. The output then has a row for each choice, and so has the input unless the ending is
  /// Activate.
  Routes routes{};
};

/// With integer dot products for quantised weights. A row's result does not depend on the other rows.
void multiply(StreamHandle stream, const Product& product);

/// Writes the matrix as [output][column].
void unpack_to_halves(StreamHandle stream, const Matrix& matrix, Half* halves);
/// Scales each row into the range of F16, and gives it a factor that makes up for that.
void round_to_halves(StreamHandle stream, const Rows& input, size_t rows, Half* halves, float* factors);
/// Applies factors, biases and the ending to sums that are [matrix][row][output]. Only Activate takes two matrices.
void finish_product(StreamHandle stream, const Product& product, const float* sums);

// Rows

struct Norm {
  const float* weights;
  /// Makes it a layer norm.
  const float* bias;
  float epsilon;
};

/// As on the CPU, an RMS norm's division becomes the row's factor.
void normalize(StreamHandle stream, const float* input, size_t rows, const Norm& norm, const Rows& output);
/// Makes the codes and scales from the floats.
void quantize(StreamHandle stream, const Rows& activations, size_t rows);

/// Rows of `columns` values to add to rows that are `width` apart.
struct Update {
  const float* values;
  size_t rows;
  size_t columns;
  float* target;
  size_t width;
  /// Its weights may be null.
  Norm post_norm;
};

/// Gives the CPU's bits.
void add_rows(StreamHandle stream, const Update& update);

// Experts

/// Chooses as the CPU does. `router` is [expert][width].
void route(StreamHandle stream, const float* router, const Rows& input, size_t rows, const Routes& routes);
/// Adds up each row's `active` rows of `choices`.
void sum_choices(StreamHandle stream, const float* choices, size_t active, size_t rows, size_t width, float* output);

// Attention

/// A row of a batch.
struct RowPlace {
  uint32_t position;
  /// Its row of the projections.
  uint32_t index;
  /// One more than the last position that it sees.
  uint32_t end;
  /// Where its sequence's pages start in Attention::pages.
  uint32_t first_page;
};

/// Consecutive rows of one sequence, which read the cache together.
struct RowRun {
  uint32_t first;
  uint32_t count;
};

/// The queries that read a KV head together.
inline constexpr size_t kTileQueries = 8;
/// Positions are dealt out to at most kMostSplits blocks, in spans of this many.
inline constexpr size_t kSplitSpan = 128;
inline constexpr size_t kMostSplits = 32;
inline constexpr size_t kLargestGpuHead = 512;

/// A softmax over part of the positions: its largest score, and the sum of exp(score - maximum).
struct alignas(8) SplitSoftmax {
  float maximum;
  float sum;
};

/// One layer's attention for one batch.
struct Attention {
  size_t head_size;
  /// Counted in the whole model.
  Range heads;
  Range kv_heads;
  size_t heads_per_kv_head;
  /// 0 for none.
  uint32_t window;
  const RowPlace* places;
  size_t rows;
  const uint32_t* pages;
  /// The layer's first KV head in page 0. What has never been written must be zero.
  Half* cache;
  size_t page_values;
  /// [index][queries, keys, values]
  float* projections;

  [[nodiscard]] constexpr size_t projection_width() const { return (heads.size() + 2 * kv_heads.size()) * head_size; }
};

struct Rotation {
  /// For each index, two heads' sizes apart: the cosines, then the sines.
  const float* turns;
  RopeLayout layout;
  /// Either may be null.
  const float* query_norm;
  const float* key_norm;
  float epsilon;
  float query_scale;
};

struct Splits {
  /// None has more queries than kTileQueries, unless it is a single row.
  const RowRun* runs;
  size_t run_count;
  size_t count;
  /// Scratch of [row][head][split], and of that by [head size].
  SplitSoftmax* softmaxes;
  float* values;
};

/// Norms and turns the queries in place, and the keys on their way to the cache, where the values go too.
void remember(StreamHandle stream, const Attention& attention, const Rotation& rotation);
void attend(StreamHandle stream, const Attention& attention, const Splits& splits, const Rows& output);
/// Moves rows of `width` values from their index to their place.
void keep_rows(StreamHandle stream, const RowPlace* places, size_t rows, size_t width, float* values);

// Logits

struct TokenBias {
  uint32_t token;
  float value;
};

void add_biases(StreamHandle stream, float* logits, const TokenBias* biases, size_t count);
/// Bars the tokens from `count` on, and those without a bit in `allowed` unless that is null. A block that holds a NaN
/// has an infinite maximum.
void mask_and_find_maxima(StreamHandle stream, float* logits, size_t count, const uint32_t* allowed, float* maxima);

struct Masses {
  float maximum;
  float factor;
  float floor;
};

/// For each block, the sum of exp((logit - maximum) * factor) over the logits above the floor.
void find_masses(StreamHandle stream, const float* logits, size_t blocks, const Masses& terms, float* masses);
void gather_blocks(StreamHandle stream, const float* logits, const uint32_t* blocks, size_t count, float* output);

}  // namespace dllama::gpu
