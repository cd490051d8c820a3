#include "common/model/footprint.h"

#include "common/model/kv_cache.h"
#include "common/model/step.h"

namespace dllama {

uint64_t memory_needed(const ModelSpec& spec, const Shard& part, size_t kv_pages) {
  constexpr uint64_t kProgramBytes = 32 << 20;
  const size_t expert_outputs = spec.experts > 1 ? spec.active_experts * spec.width : 0;
  const size_t floats_per_row = 6 * spec.width + 3 * part.heads.size() * spec.head_size +
                                spec.active_experts * part.hidden.size() + expert_outputs;
  return weight_bytes(spec, part) + KvLayout(spec, part).bytes(kv_pages) +
         (most_rows(spec) * floats_per_row + kMostScoredRows * part.vocabulary.size()) * sizeof(float) + kProgramBytes;
}

}  // namespace dllama
