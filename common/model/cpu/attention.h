#pragma once

#include <vector>

#include "common/model/batch.h"
#include "common/model/cpu/products.h"
#include "common/model/kv_cache.h"

namespace dllama {

/// Attention for a shard's heads, and the cache that it reads. Each KV head is read once for all its query heads and
/// for a tile of rows. Spans of positions are merged in order, whichever threads computed them.
class Attention {
 public:
  struct Input {
    size_t layer;
    const Batch& batch;
    /// [index][projection_width()]
    float* projections;
    /// As in Pass.
    const float* turns;
  };

  /// The cache takes memory as its pages are first written.
  Attention(const ModelSpec& spec, const Shard& shard, size_t kv_pages, const ShardWeights& weights, Cpu cpu);

  /// The width of a row of projections: the shard's queries, then its keys, then its values.
  [[nodiscard]] size_t projection_width() const { return (heads_.size() + 2 * kv_heads_.size()) * head_size_; }

  void copy_page(PageCopy copy);
  /// Writes the rows' keys and values to the cache.
  void remember(const Input& input);
  /// `output` is [row][the shard's heads][head size].
  void attend(const Input& input, float* output);

 private:
  /// Some rows of one sequence against one KV head.
  struct Tile {
    size_t kv_head;
    Range heads;
    Range rows;
    Range spans;

    [[nodiscard]] size_t queries() const { return heads.size() * rows.size(); }
  };

  /// A tile's result for one span, or for all so far.
  struct Partial {
    std::vector<float> values;
    std::vector<SoftmaxPart> parts;
    /// The others have seen nothing.
    Range queries;
  };

  struct Scratch {
    std::vector<float> queries;
    std::vector<float> scores;
    std::vector<Visible> visible;
    Partial total;
    Partial latest;
  };

  [[nodiscard]] Partial make_partial() const;
  /// Applies the head's norm, if there is one, and its rotation.
  void turn_head(const Input& input, size_t index, size_t head, Role norm, float factor, float* output) const;
  void cut_tiles(const Input& input);
  void gather_queries(const Input& input, const Tile& tile, Scratch& scratch) const;
  void attend_span(const Input& input, const Tile& tile, size_t span, Scratch& scratch, Partial& result) const;
  void merge(const Partial& next, Partial& total) const;
  void write_output(const Tile& tile, const Partial& total, float* output) const;

  const ModelSpec& spec_;
  const ShardWeights& weights_;
  Cpu cpu_;
  size_t head_size_;
  Range heads_;
  Range kv_heads_;
  size_t tile_rows_;
  KvLayout layout_;
  Buffer<Half> cache_;
  std::vector<Tile> tiles_;
  std::vector<Scratch> scratch_;
  /// For work that is shared out by span: [tile][span].
  std::vector<Partial> span_partials_;
};

}  // namespace dllama
