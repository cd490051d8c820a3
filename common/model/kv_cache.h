#pragma once

#include "common/model/plan.h"

namespace dllama {

/// Where a shard's F16 keys and values lie, in pages that the root hands out to sequences. A head has its keys and then
/// its values for kPagePositions positions.
class KvLayout {
 public:
  KvLayout(const ModelSpec& spec, const Shard& shard)
      : layers_(shard.layers), kv_heads_(shard.kv_heads(spec)), head_values_(2 * kPagePositions * spec.head_size) {}

  /// An odd count of heads, so that one head's pages do not all compete for the same cache sets.
  [[nodiscard]] size_t page_values() const { return (layers_.size() * kv_heads_.size() | 1U) * head_values_; }
  [[nodiscard]] uint64_t bytes(size_t pages) const { return pages * page_values() * sizeof(Half); }

  /// `layer` and `kv_head` count over the whole model.
  [[nodiscard]] size_t offset(size_t page, size_t layer, size_t kv_head) const {
    return page * page_values() +
           ((layer - layers_.begin) * kv_heads_.size() + kv_head - kv_heads_.begin) * head_values_;
  }

 private:
  Range layers_;
  Range kv_heads_;
  size_t head_values_;
};

}  // namespace dllama
