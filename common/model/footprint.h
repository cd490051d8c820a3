#pragma once

#include "common/model/plan.h"

namespace dllama {

/// What some layers need on one device: weights, a full KV cache and working memory.
uint64_t memory_needed(const ModelSpec& spec, const Shard& part, size_t kv_pages);

}  // namespace dllama
