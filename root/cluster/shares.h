// Cuts a model into shards in given proportions. Pure functions.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/model/plan.h"

namespace dllama {

/// What one rank should get.
struct Claim {
  /// Its speed, or the user's ratio. Must be positive.
  double weight = 1;
  uint64_t memory = UINT64_MAX;
  /// The rank's GPU takes as many of its layers as fit in this memory, and gives those this weight.
  uint64_t gpu_memory = 0;
  double gpu_weight = 1;
};

/// Both make the slowest rank as quick as can be within every rank's memory, and give nothing if the model does not
/// fit. One stage, with attention, feed-forward and vocabulary each balanced by itself.
std::optional<std::vector<Shard>> share_tensors(const ModelSpec& spec, size_t kv_pages, std::span<const Claim> claims);
/// A stage for each rank. There must be at least as many layers as ranks.
std::optional<std::vector<Shard>> share_layers(const ModelSpec& spec, size_t kv_pages, std::span<const Claim> claims);

Shard whole_model(const ModelSpec& spec);

}  // namespace dllama
