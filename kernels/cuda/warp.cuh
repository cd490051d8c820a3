// What all the kernels share. A block is kWarp threads wide, so threadIdx.x is the lane and threadIdx.y the warp.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>

#include "kernels/cuda/launches.h"

namespace dllama::gpu {

inline constexpr unsigned kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;
static_assert(kWarp == kBlock && kWarp == kPanelRows);

struct Grid {
  size_t x;
  size_t y = 1;
  size_t z = 1;
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), StreamHandle stream, Grid grid, size_t warps, Arguments... arguments) {
  if (grid.x * grid.y * grid.z == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y), static_cast<unsigned>(grid.z));
  config.blockDim = dim3(kWarp, static_cast<unsigned>(warps));
  config.stream = stream;
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

inline constexpr unsigned kItemWarps = 4;

/// For a kernel with a warp for each item. The last block's spare warps must return.
template <class Kernel, class... Arguments>
void launch_warps(Kernel kernel, StreamHandle stream, size_t items, Arguments... arguments) {
  launch(kernel, stream, {ceil_div(items, kItemWarps)}, kItemWarps, arguments...);
}

__device__ inline unsigned warp_item() { return blockIdx.x * kItemWarps + threadIdx.y; }
__device__ inline unsigned thread_in_block() { return threadIdx.y * kWarp + threadIdx.x; }

/// For memory that the running kernel does not write.
template <class T>
__device__ inline T load(const void* address) {
  return __ldg(static_cast<const T*>(address));
}

__device__ inline float low_half(uint32_t pair) { return __half2float(__ushort_as_half(static_cast<uint16_t>(pair))); }
__device__ inline float high_half(uint32_t pair) { return low_half(pair >> 16); }

/// Never infinite, but a NaN stays one.
__device__ inline uint16_t half_bits(float value) {
  return __half_as_ushort(__float2half_rn(fabsf(value) > kLargestHalf ? copysignf(kLargestHalf, value) : value));
}

/// Folds the lanes in halves, and gives every lane the result.
__device__ inline float warp_sum(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = __fadd_rn(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

__device__ inline float warp_max(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// A warp's version of KernelSet::ordered_dot, with the same bits.
__device__ inline float ordered_dot(const float* left, const float* right, size_t count) {
  float sum = 0;
#pragma unroll 8
  for (size_t i = threadIdx.x; i < count; i += kWarp) sum = __fadd_rn(sum, __fmul_rn(left[i], right[i]));
  return warp_sum(sum);
}

/// What an RMS norm multiplies by, with the CPU's bits.
__device__ inline float norm_factor(float squares, size_t count, float epsilon) {
  return __fdiv_rn(1.0F, __fsqrt_rn(__fadd_rn(__fdiv_rn(squares, static_cast<float>(count)), epsilon)));
}

/// Zero for a scale so small that its inverse could overflow.
__device__ inline float inverse_of(float scale) { return scale > 1e-30F ? 1.0F / scale : 0.0F; }

/// A warp writes one block in both forms. `first` counts values from the start of the rows.
__device__ inline void store_block(const Rows& rows, size_t first, float value) {
  const float scale = warp_max(fminf(fabsf(value), INFINITY)) * (1.0F / 127);  // infinite for a NaN
  const int code = __float2int_rn(value * inverse_of(scale));
  int sum = code;
  for (int distance = kWarp / 4; distance > 0; distance /= 2) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  const int other_sum = __shfl_xor_sync(kAllLanes, sum, kWarp / 2);
  rows.floats[first + threadIdx.x] = value;
  rows.codes[first + threadIdx.x] = static_cast<int8_t>(code);
  if (threadIdx.x == 0) {
    rows.scales[first / kBlock] = {scale, {static_cast<int16_t>(sum), static_cast<int16_t>(other_sum)}};
  }
}

}  // namespace dllama::gpu
