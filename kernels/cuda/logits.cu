// The sampler's summaries. A warp takes a block of tokens.
#include "kernels/cuda/warp.cuh"

namespace dllama::gpu {
namespace {

__device__ size_t own_token() { return size_t{warp_item()} * kBlock + threadIdx.x; }

__global__ void bias_kernel(float* logits, const TokenBias* biases, size_t count) {
  if (own_token() < count) logits[biases[own_token()].token] += biases[own_token()].value;
}

__global__ void maxima_kernel(float* logits, size_t count, const uint32_t* allowed, float* maxima) {
  if (warp_item() >= ceil_div(count, kBlock)) return;
  float& logit = logits[own_token()];
  if (own_token() >= count || (allowed != nullptr && (allowed[warp_item()] >> threadIdx.x & 1) == 0)) logit = -INFINITY;
  const float maximum = warp_max(logit < INFINITY ? logit : INFINITY);
  if (threadIdx.x == 0) maxima[warp_item()] = maximum;
}

__global__ void masses_kernel(const float* logits, size_t blocks, Masses terms, float* masses) {
  if (warp_item() >= blocks) return;
  const float logit = logits[own_token()];
  const float mass = warp_sum(logit > terms.floor ? expf((logit - terms.maximum) * terms.factor) : 0.0F);
  if (threadIdx.x == 0) masses[warp_item()] = mass;
}

__global__ void gather_kernel(const float* logits, const uint32_t* blocks, size_t count, float* output) {
  if (warp_item() < count) output[own_token()] = logits[blocks[warp_item()] * kBlock + threadIdx.x];
}

}  // namespace

void add_biases(StreamHandle stream, float* logits, const TokenBias* biases, size_t count) {
  launch_warps(bias_kernel, stream, ceil_div(count, kWarp), logits, biases, count);
}

void mask_and_find_maxima(StreamHandle stream, float* logits, size_t count, const uint32_t* allowed, float* maxima) {
  launch_warps(maxima_kernel, stream, ceil_div(count, kBlock), logits, count, allowed, maxima);
}

void find_masses(StreamHandle stream, const float* logits, size_t blocks, const Masses& terms, float* masses) {
  launch_warps(masses_kernel, stream, blocks, logits, blocks, terms, masses);
}

void gather_blocks(StreamHandle stream, const float* logits, const uint32_t* blocks, size_t count, float* output) {
  launch_warps(gather_kernel, stream, count, logits, blocks, count, output);
}

}  // namespace dllama::gpu
