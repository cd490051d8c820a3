#include "common/model/attention.h"

#include <algorithm>
#include <cmath>

namespace dllama {
namespace {

constexpr size_t kTileQueries = 24;
constexpr size_t kRowsPerStoreTask = 32;
constexpr size_t kLargestHead = 512;
/// With fewer tiles than this for each thread, their spans become the tasks.
constexpr size_t kTilesPerThread = 3;

}  // namespace

Attention::Attention(const ModelSpec& spec, const Shard& shard, size_t kv_pages, const KernelSet& kernels,
                     ThreadPool& pool)
    : head_size_(spec.head_size),
      heads_per_kv_head_(spec.heads_per_kv_head()),
      rope_layout_(spec.rope_layout),
      heads_(shard.heads),
      kv_heads_(shard.kv_heads(spec)),
      tile_rows_(std::max<size_t>(1, kTileQueries / heads_per_kv_head_)),
      kernels_(kernels),
      pool_(pool),
      cache_(spec, shard, kv_pages) {
  const size_t queries = tile_rows_ * heads_per_kv_head_;
  scratch_.assign(pool.size(), {std::vector<float>(queries * head_size_), std::vector<float>(queries * kSpanPositions),
                                std::vector<uint32_t>(queries), make_partial(), make_partial()});
  tiles_.reserve(kMostStepRows * kv_heads_.size());
}

Attention::Partial Attention::make_partial() const {
  const size_t queries = tile_rows_ * heads_per_kv_head_;
  return {std::vector<float>(queries * head_size_), std::vector<SoftmaxPart>(queries)};
}

void Attention::remember(size_t layer, const Batch& batch, const float* projections) {
  const size_t groups = ceil_div(batch.rows.size(), kRowsPerStoreTask);
  pool_.run(kv_heads_.size() * groups, [&](size_t task, size_t /*thread*/) {
    const size_t head = task / groups;
    const Range rows = even_part(batch.rows.size(), groups, task % groups);
    for (size_t i = rows.begin; i < rows.end; ++i) {
      const Batch::Row& row = batch.rows[i];
      const float* key = projections + row.index * projection_width() + (heads_.size() + head) * head_size_;
      float rotated[kLargestHead];
      kernels_.rotate(key, batch.turns + row.index * head_size_, head_size_, rope_layout_, 1.0F, rotated);
      Half* page = cache_.head_page(row.segment->pages[row.position / kPagePositions], layer, kv_heads_.begin + head);
      kernels_.store_position(rotated, key + kv_heads_.size() * head_size_, head_size_, row.position % kPagePositions,
                              page);
    }
  });
}

void Attention::attend(size_t layer, const Batch& batch, const float* projections, float* output) {
  cut_tiles(batch);
  size_t most_spans = 0;
  for (const Tile& tile : tiles_) most_spans = std::max(most_spans, tile.spans);

  if (most_spans <= 1 || pool_.size() == 1 || tiles_.size() >= kTilesPerThread * pool_.size()) {
    return pool_.run(tiles_.size(), [&](size_t task, size_t thread) {
      const Tile& tile = tiles_[task];
      Scratch& scratch = scratch_[thread];
      gather_queries(tile, batch, projections, scratch);
      attend_span(layer, tile, batch, 0, scratch, scratch.total);
      for (size_t span = 1; span < tile.spans; ++span) {
        attend_span(layer, tile, batch, span, scratch, scratch.latest);
        merge(tile, scratch.latest, scratch.total);
      }
      write_output(tile, scratch.total, output);
    });
  }

  // This grows only in the first layer of a step whose context is the longest yet.
  while (span_partials_.size() < tiles_.size() * most_spans) span_partials_.push_back(make_partial());
  pool_.run(tiles_.size() * most_spans, [&](size_t task, size_t thread) {
    const Tile& tile = tiles_[task / most_spans];
    if (task % most_spans >= tile.spans) return;
    gather_queries(tile, batch, projections, scratch_[thread]);
    attend_span(layer, tile, batch, task % most_spans, scratch_[thread], span_partials_[task]);
  });
  pool_.run(tiles_.size(), [&](size_t task, size_t /*thread*/) {
    Partial* partials = &span_partials_[task * most_spans];
    for (size_t span = 1; span < tiles_[task].spans; ++span) merge(tiles_[task], partials[span], partials[0]);
    write_output(tiles_[task], partials[0], output);
  });
}

void Attention::cut_tiles(const Batch& batch) {
  tiles_.clear();
  for (size_t kv_head = kv_heads_.begin; kv_head < kv_heads_.end; ++kv_head) {
    const Range heads{std::max(heads_.begin, kv_head * heads_per_kv_head_),
                      std::min(heads_.end, (kv_head + 1) * heads_per_kv_head_)};
    for (Range rows; rows.end < batch.rows.size(); rows.begin = rows.end) {
      while (rows.end < batch.rows.size() && rows.size() < tile_rows_ &&
             batch.rows[rows.end].segment == batch.rows[rows.begin].segment) {
        ++rows.end;
      }
      tiles_.push_back({kv_head, heads, rows, batch.rows[rows.end - 1].position / kSpanPositions + 1});
    }
  }
}

void Attention::gather_queries(const Tile& tile, const Batch& batch, const float* projections, Scratch& scratch) const {
  const float scale = 1.0F / std::sqrt(static_cast<float>(head_size_));
  float* query = scratch.queries.data();
  for (size_t row = tile.rows.begin; row < tile.rows.end; ++row) {
    const size_t index = batch.rows[row].index;
    for (size_t head = tile.heads.begin; head < tile.heads.end; ++head, query += head_size_) {
      kernels_.rotate(projections + index * projection_width() + (head - heads_.begin) * head_size_,
                      batch.turns + index * head_size_, head_size_, rope_layout_, scale, query);
    }
  }
}

void Attention::attend_span(size_t layer, const Tile& tile, const Batch& batch, size_t span, Scratch& scratch,
                            Partial& result) const {
  const size_t start = span * kSpanPositions;
  size_t count = 0;
  for (size_t row = tile.rows.begin; row < tile.rows.end; ++row) {
    const size_t position = batch.rows[row].position;
    if (position < start) continue;
    std::fill_n(&scratch.visible[count], tile.heads.size(), std::min(position + 1 - start, kSpanPositions));
    count += tile.heads.size();
  }
  const size_t first = result.first_query = tile.queries() - count;

  const std::vector<uint32_t>& pages = batch.rows[tile.rows.begin].segment->pages;
  const auto page = [&](size_t offset) {
    return cache_.head_page(pages[std::min(span * kSpanPages + offset, pages.size() - 1)], layer, tile.kv_head);
  };
  AttentionSpan work{.next_page = page(kSpanPages),
                     .head_size = head_size_,
                     .query_count = count,
                     .queries = &scratch.queries[first * head_size_],
                     .visible = scratch.visible.data(),
                     .scores = scratch.scores.data(),
                     .values = &result.values[first * head_size_],
                     .parts = &result.parts[first]};
  for (size_t offset = 0; offset < kSpanPages; ++offset) work.pages[offset] = page(offset);
  kernels_.attend(work);
}

void Attention::merge(const Tile& tile, const Partial& next, Partial& total) const {
  for (size_t query = next.first_query; query < tile.queries(); ++query) {
    SoftmaxPart& kept = total.parts[query];
    const SoftmaxPart& added = next.parts[query];
    const float decay = std::exp(-std::min(std::abs(kept.maximum - added.maximum), 60.0F));
    const auto [kept_factor, added_factor] =
        kept.maximum < added.maximum ? std::pair(decay, 1.0F) : std::pair(1.0F, decay);
    kernels_.blend(&total.values[query * head_size_], kept_factor, &next.values[query * head_size_], added_factor,
                   head_size_);
    kept = {std::max(kept.maximum, added.maximum), kept.sum * kept_factor + added.sum * added_factor};
  }
}

void Attention::write_output(const Tile& tile, const Partial& total, float* output) const {
  size_t query = 0;
  for (size_t row = tile.rows.begin; row < tile.rows.end; ++row) {
    for (size_t head = tile.heads.begin; head < tile.heads.end; ++head, ++query) {
      const float* values = &total.values[query * head_size_];
      float* target = output + (row * heads_.size() + head - heads_.begin) * head_size_;
      std::copy_n(values, head_size_, target);
      kernels_.blend(target, 1.0F / total.parts[query].sum, values, 0.0F, head_size_);
    }
  }
}

}  // namespace dllama
