// The kernels that walk rows of floats.
#include "kernels/cuda/warp.cuh"

namespace dllama::gpu {
namespace {

constexpr unsigned kMostWarps = 32;

size_t warps_for(size_t width) { return std::min<size_t>(kMostWarps, ceil_div(width, 4 * kBlock)); }

/// Gives every thread of the block the fold of all their values, of which 0 must be the neutral one.
template <class WarpFold>
__device__ float fold_block(float value, WarpFold fold) {
  __shared__ float warp_values[kMostWarps];
  value = fold(value);
  __syncthreads();  // an earlier fold may still be reading
  if (threadIdx.x == 0) warp_values[threadIdx.y] = value;
  __syncthreads();
  return fold(threadIdx.x < blockDim.y ? warp_values[threadIdx.x] : 0.0F);
}

__device__ float block_sum(float value) {
  return fold_block(value, [](float part) { return warp_sum(part); });
}

/// Calls `body` with this thread's columns. A warp stays together.
template <class Body>
__device__ void for_each_column(size_t width, Body body) {
  for (unsigned column = thread_in_block(); column < width; column += blockDim.y * kWarp) body(column);
}

__global__ void __launch_bounds__(kMostWarps* kWarp) normalize_kernel(const float* input, Norm norm, Rows output) {
  const size_t width = output.width;
  const size_t first = blockIdx.x * width;
  const float* row = input + first;
  float mean = 0;
  if (norm.bias != nullptr) {
    for_each_column(width, [&](unsigned column) { mean += row[column]; });
    mean = block_sum(mean) / static_cast<float>(width);
  }
  float squares = 0;
  for_each_column(width, [&](unsigned column) { squares = fmaf(row[column] - mean, row[column] - mean, squares); });
  const float factor = norm_factor(block_sum(squares), width, norm.epsilon);
  for_each_column(width, [&](unsigned column) {
    store_block(output, first + column - threadIdx.x,
                norm.bias != nullptr ? fmaf((row[column] - mean) * factor, norm.weights[column], norm.bias[column])
                                     : __fmul_rn(row[column], norm.weights[column]));
  });
  if (thread_in_block() == 0) output.factors[blockIdx.x] = norm.bias != nullptr ? 1.0F : factor;
}

__global__ void quantize_kernel(Rows rows, size_t blocks) {
  const size_t first = size_t{warp_item()} * kBlock;
  if (warp_item() < blocks) store_block(rows, first, rows.floats[first + threadIdx.x]);
}

__global__ void __launch_bounds__(kMostWarps* kWarp) round_kernel(Rows input, Half* halves, float* factors) {
  constexpr float kLargestRounded = 1024;
  const size_t first = blockIdx.x * input.width;
  float largest = 0;
  for_each_column(input.width, [&](unsigned column) { largest = fmaxf(largest, fabsf(input.floats[first + column])); });
  const float scale = fold_block(largest, [](float part) { return warp_max(part); }) / kLargestRounded;
  const float inverse = inverse_of(scale);
  for_each_column(input.width, [&](unsigned column) {
    halves[first + column] = static_cast<Half>(half_bits(input.floats[first + column] * inverse));
  });
  if (thread_in_block() == 0)
    factors[blockIdx.x] = input.factors != nullptr ? scale * input.factors[blockIdx.x] : scale;
}

__global__ void __launch_bounds__(kMostWarps* kWarp) add_kernel(Update update) {
  __shared__ float factor;
  const float* values = update.values + blockIdx.x * update.columns;
  const float* weights = update.post_norm.weights;
  if (weights != nullptr && threadIdx.y == 0) {
    const float squares = ordered_dot(values, values, update.columns);
    if (threadIdx.x == 0) factor = norm_factor(squares, update.columns, update.post_norm.epsilon);
  }
  __syncthreads();
  float* target = update.target + blockIdx.x * update.width;
  for_each_column(update.columns, [&](unsigned column) {
    const float value = values[column];
    target[column] =
        __fadd_rn(target[column], weights != nullptr ? __fmul_rn(__fmul_rn(value, weights[column]), factor) : value);
  });
}

/// A thread takes a column through the rows in order, so no row is overwritten before it has moved.
__global__ void keep_kernel(const RowPlace* places, size_t rows, size_t width, float* values) {
  const size_t column = warp_item() * kBlock + threadIdx.x;
  if (column >= width) return;
  for (size_t row = 0; row < rows; ++row) {
    if (places[row].index != row) values[row * width + column] = values[places[row].index * width + column];
  }
}

}  // namespace

void normalize(StreamHandle stream, const float* input, size_t rows, const Norm& norm, const Rows& output) {
  launch(normalize_kernel, stream, {rows}, warps_for(output.width), input, norm, output);
}

void quantize(StreamHandle stream, const Rows& activations, size_t rows) {
  const size_t blocks = rows * activations.width / kBlock;
  launch_warps(quantize_kernel, stream, blocks, activations, blocks);
}

void round_to_halves(StreamHandle stream, const Rows& input, size_t rows, Half* halves, float* factors) {
  launch(round_kernel, stream, {rows}, warps_for(input.width), input, halves, factors);
}

void add_rows(StreamHandle stream, const Update& update) {
  launch(add_kernel, stream, {update.rows}, warps_for(update.columns), update);
}

void keep_rows(StreamHandle stream, const RowPlace* places, size_t rows, size_t width, float* values) {
  launch_warps(keep_kernel, stream, width / kBlock, places, rows, width, values);
}

}  // namespace dllama::gpu
