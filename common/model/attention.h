#pragma once

#include <vector>

#include "common/model/batch.h"
#include "common/model/kv_cache.h"
#include "common/system/thread_pool.h"

namespace dllama {

/// Attention for a shard's heads, and the cache that it reads. Each KV head is read once for all its query heads and
/// for a tile of rows. Spans of positions are merged in order, whichever threads computed them.
class Attention {
 public:
  Attention(const ModelSpec& spec, const Shard& shard, size_t kv_pages, const KernelSet& kernels, ThreadPool& pool);

  /// The width of a row of projections: the shard's queries, then its keys, then its values.
  [[nodiscard]] size_t projection_width() const { return (heads_.size() + 2 * kv_heads_.size()) * head_size_; }

  /// Writes the rows' keys and values to the cache.
  void remember(size_t layer, const Batch& batch, const float* projections);
  /// `output` is [row][the shard's heads][head size].
  void attend(size_t layer, const Batch& batch, const float* projections, float* output);

 private:
  /// Some rows of one sequence against one KV head.
  struct Tile {
    size_t kv_head;
    Range heads;
    Range rows;
    size_t spans;

    [[nodiscard]] size_t queries() const { return heads.size() * rows.size(); }
  };

  /// A tile's result for one span, or for all so far.
  struct Partial {
    std::vector<float> values;
    std::vector<SoftmaxPart> parts;
    /// Queries before this one see nothing of the span.
    size_t first_query = 0;
  };

  struct Scratch {
    std::vector<float> queries;
    std::vector<float> scores;
    std::vector<uint32_t> visible;
    Partial total;
    Partial latest;
  };

  [[nodiscard]] Partial make_partial() const;
  void cut_tiles(const Batch& batch);
  void gather_queries(const Tile& tile, const Batch& batch, const float* projections, Scratch& scratch) const;
  void attend_span(size_t layer, const Tile& tile, const Batch& batch, size_t span, Scratch& scratch,
                   Partial& result) const;
  void merge(const Tile& tile, const Partial& next, Partial& total) const;
  void write_output(const Tile& tile, const Partial& total, float* output) const;

  size_t head_size_;
  size_t heads_per_kv_head_;
  RopeLayout rope_layout_;
  Range heads_;
  Range kv_heads_;
  size_t tile_rows_;
  const KernelSet& kernels_;
  ThreadPool& pool_;
  KvCache cache_;
  std::vector<Tile> tiles_;
  std::vector<Scratch> scratch_;
  /// For work that is shared out by span: [tile][span].
  std::vector<Partial> span_partials_;
};

}  // namespace dllama
