// What a shard needs in memory: weights, a full KV cache and room to work.
#pragma once

#include "common/model/plan.h"

namespace dllama {

/// In the node's main memory, and in its GPU's.
uint64_t memory_needed(const ModelSpec& spec, const Shard& shard, size_t kv_pages);
uint64_t gpu_memory_needed(const ModelSpec& spec, const Shard& shard, size_t kv_pages);

/// The part of a GPU's need that is kept for the driver: cuBLAS's code and workspace, graphs, and rounding.
inline constexpr uint64_t kGpuDriverBytes = 256 << 20;

/// The shard with as many of its layers on the GPU as fit in that memory.
Shard filling_gpu(const ModelSpec& spec, Shard shard, size_t kv_pages, uint64_t gpu_memory);

}  // namespace dllama
