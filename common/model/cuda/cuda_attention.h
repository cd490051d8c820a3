#pragma once

#include "common/model/batch.h"
#include "common/model/cuda/stream.h"
#include "common/model/kv_cache.h"
#include "common/model/shard_weights.h"

namespace dllama::gpu {

/// A shard's KV cache, and the tables that tell kernels where a pass's rows are. Positions and pages reach the kernels
/// only through those tables, which lie at fixed addresses, so a graph holds for any pass of its size.
class CudaAttention {
 public:
  CudaAttention(Stream& stream, const ModelSpec& spec, const Shard& shard, size_t kv_pages,
                const ShardWeights& weights);

  /// Where the products with the query, key and value matrices go.
  [[nodiscard]] Rows projections() const { return {shape_.projection_width(), shape_.projections}; }
  /// The batch must be one of the pass's own, as in the calls below.
  [[nodiscard]] const RowPlace* places(const Batch& batch) const;

  void copy_page(PageCopy copy) const;
  void start_pass(const Pass& pass);
  void remember(size_t layer, const Batch& batch) const;
  void attend(size_t layer, const Batch& batch, const Rows& output) const;

 private:
  /// Where a batch's entries start in both tables, and how many runs it has.
  struct Listing {
    const Batch* batch;
    size_t first;
    size_t runs;
  };

  void list(const Batch& batch);
  [[nodiscard]] const Listing& listing_of(const Batch& batch) const;
  [[nodiscard]] Attention arguments(size_t layer, const Batch& batch) const;

  const Stream& stream_;
  const ModelSpec& spec_;
  const ShardWeights& weights_;
  KvLayout layout_;
  size_t most_splits_;
  /// What is the same for every layer and batch, with the start of the cache.
  Attention shape_{};
  Splits scratch_{};
  float* turns_;
  RowPlace* places_;
  RowRun* runs_;
  uint32_t* pages_;

  std::vector<Listing> listings_;
  std::vector<RowPlace> listed_places_;
  std::vector<RowRun> listed_runs_;
  std::vector<uint32_t> listed_pages_;
  /// Each segment, with the start of its pages.
  std::vector<std::pair<const Segment*, uint32_t>> listed_segments_;
};

}  // namespace dllama::gpu
