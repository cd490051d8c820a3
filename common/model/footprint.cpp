#include "common/model/footprint.h"

#include "common/model/cuda/sizes.h"
#include "common/model/kv_cache.h"
#include "common/model/step.h"

namespace dllama {
namespace {

/// What either device needs for its part of a shard.
uint64_t device_bytes(const ModelSpec& spec, const Shard& part, size_t kv_pages) {
  const size_t expert_outputs = spec.experts > 1 ? spec.active_experts * spec.width : 0;
  const size_t floats_per_row = 6 * spec.width + 3 * part.heads.size() * spec.head_size +
                                spec.active_experts * part.hidden.size() + expert_outputs;
  return weight_bytes(spec, part) + KvLayout(spec, part).bytes(kv_pages) +
         (most_rows(spec) * floats_per_row + kMostScoredRows * part.vocabulary.size()) * sizeof(float);
}

}  // namespace

uint64_t memory_needed(const ModelSpec& spec, const Shard& shard, size_t kv_pages) {
  constexpr uint64_t kProgramBytes = 32 << 20;
  const Shard part = shard.on_cpu();
  return kProgramBytes + device_bytes(spec, part.layers.empty() ? Shard{} : part, part.layers.empty() ? 0 : kv_pages);
}

uint64_t gpu_memory_needed(const ModelSpec& spec, const Shard& shard, size_t kv_pages) {
  if (shard.gpu_layers == 0) return 0;
  const Shard part = shard.on_gpu();
  const size_t rows = most_rows(spec);
  const Shape largest = gpu::largest_shape(spec, part);
  const uint64_t for_blas = (gpu::blas_weights(largest) + rows * largest.columns) * sizeof(Half) +
                            2 * rows * gpu::blas_outputs(largest) * sizeof(float);
  // A GPU holds activations both as floats and as Q80, and attention's output once more for its splits.
  const uint64_t more_per_row = 2 * spec.active_experts * part.hidden.size() +
                                (3 * part.heads.size() * spec.head_size + spec.experts) * sizeof(float);
  return device_bytes(spec, part, kv_pages) + for_blas + rows * more_per_row +
         gpu::most_listed_pages(spec, rows, kv_pages) * sizeof(uint32_t) + kGpuDriverBytes;
}

Shard filling_gpu(const ModelSpec& spec, Shard shard, size_t kv_pages, uint64_t gpu_memory) {
  Range counts{0, gpu_memory > kGpuDriverBytes ? shard.layers.size() + 1 : 1};
  while (counts.size() > 1) {
    shard.gpu_layers = counts.begin + counts.size() / 2;
    (gpu_memory_needed(spec, shard, kv_pages) <= gpu_memory ? counts.begin : counts.end) = shard.gpu_layers;
  }
  shard.gpu_layers = counts.begin;
  return shard;
}

}  // namespace dllama
