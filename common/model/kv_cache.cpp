#include "common/model/kv_cache.h"

#include <algorithm>

namespace dllama {
namespace {

size_t values_per_head(const ModelSpec& spec) { return 2 * kPagePositions * spec.head_size; }

/// An odd count of heads per page, so that one head's pages do not all compete for the same cache sets.
size_t values_per_page(const ModelSpec& spec, const Shard& shard) {
  return (shard.layers.size() * shard.kv_heads(spec).size() | 1U) * values_per_head(spec);
}

}  // namespace

KvCache::KvCache(const ModelSpec& spec, const Shard& shard, size_t pages)
    : layers_(shard.layers),
      kv_heads_(shard.kv_heads(spec)),
      head_values_(values_per_head(spec)),
      page_values_(values_per_page(spec, shard)),
      memory_(pages * page_values_) {
  std::fill_n(memory_.data(), page_values_, Half{});  // so that the first token does not wait for this memory
}

uint64_t KvCache::bytes(const ModelSpec& spec, const Shard& shard, size_t pages) {
  return pages * values_per_page(spec, shard) * sizeof(Half);
}

}  // namespace dllama
