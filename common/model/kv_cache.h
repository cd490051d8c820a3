#pragma once

#include "common/model/plan.h"
#include "common/system/memory.h"

namespace dllama {

/// F16 keys and values for a shard's heads, in pages that the root hands out to sequences. Memory is taken as pages
/// are first written.
class KvCache {
 public:
  KvCache(const ModelSpec& spec, const Shard& shard, size_t pages);

  static uint64_t bytes(const ModelSpec& spec, const Shard& shard, size_t pages);

  /// `layer` and `kv_head` count over the whole model.
  [[nodiscard]] Half* head_page(size_t page, size_t layer, size_t kv_head) const {
    const size_t head = (layer - layers_.begin) * kv_heads_.size() + kv_head - kv_heads_.begin;
    return &memory_[page * page_values_ + head * head_values_];
  }

 private:
  Range layers_;
  Range kv_heads_;
  size_t head_values_;
  size_t page_values_;
  Buffer<Half> memory_;
};

}  // namespace dllama
