// The sizes by which a GPU device works. The planner reads them too, so nothing here needs CUDA.
#pragma once

#include <algorithm>

#include "common/model/plan.h"
#include "kernels/packing.h"

namespace dllama::gpu {

/// A pass of up to this many rows is replayed as a graph, and its attention is split over positions as far as can be.
inline constexpr size_t kFewRows = 16;
/// Unpacking a four-bit matrix for cuBLAS moves eight times its bytes, which pays only for more rows than this.
inline constexpr size_t kMostRowsWithoutBlas = 32;
static_assert(kFewRows <= kMostRowsWithoutBlas, "graphs hold nothing of cuBLAS");

/// A matrix goes through cuBLAS in parts of at most this many outputs and weights.
inline constexpr size_t kMostBlasOutputs = 16384;
inline constexpr size_t kMostBlasWeights = 64 << 20;

/// The outputs in such a part of a matrix, and the weights in that of any matrix up to its shape.
constexpr size_t blas_outputs(Shape shape) { return std::min(round_up(shape.rows, kPanelRows), kMostBlasOutputs); }
constexpr size_t blas_weights(Shape shape) { return std::min(blas_outputs(shape) * shape.columns, kMostBlasWeights); }

/// No matrix of the shard has more rows, or more columns.
inline Shape largest_shape(const ModelSpec& spec, const Shard& shard) {
  const size_t columns = std::max({spec.width, shard.heads.size() * spec.head_size, shard.hidden.size()});
  return {std::max(columns, shard.vocabulary.size()), columns};
}

/// A step lists at most this many pages, with a segment for each row.
inline size_t most_listed_pages(const ModelSpec& spec, size_t rows, size_t kv_pages) {
  return rows * std::min(kv_pages, ceil_div(spec.context, kPagePositions));
}

}  // namespace dllama::gpu
