#include "common/model/cpu/attention.h"

#include <algorithm>
#include <cmath>

namespace dllama {
namespace {

constexpr size_t kTileQueries = 24;
constexpr size_t kRowsPerStoreTask = 32;
/// With fewer tiles than this for each thread, their spans become the tasks.
constexpr size_t kTilesPerThread = 3;

}  // namespace

Attention::Attention(const ModelSpec& spec, const Shard& shard, size_t kv_pages, const ShardWeights& weights, Cpu cpu)
    : spec_(spec),
      weights_(weights),
      cpu_(cpu),
      head_size_(spec.head_size),
      heads_(shard.heads),
      kv_heads_(shard.kv_heads(spec)),
      tile_rows_(std::max<size_t>(1, kTileQueries / spec.heads_per_kv_head())),
      layout_(spec, shard),
      cache_(kv_pages * layout_.page_values()) {
  std::fill_n(cache_.data(), layout_.page_values(), Half{});  // so that the first token does not wait for this memory
  const size_t queries = tile_rows_ * spec.heads_per_kv_head();
  scratch_.assign(cpu.pool.size(),
                  {std::vector<float>(queries * head_size_), std::vector<float>(queries * kSpanPositions),
                   std::vector<Visible>(queries), make_partial(), make_partial()});
  tiles_.reserve(kMostStepRows * kv_heads_.size());
}

Attention::Partial Attention::make_partial() const {
  const size_t queries = tile_rows_ * spec_.heads_per_kv_head();
  return {std::vector<float>(queries * head_size_), std::vector<SoftmaxPart>(queries)};
}

void Attention::copy_page(PageCopy copy) {
  const size_t size = layout_.page_values();
  cpu_.pool.run(cpu_.pool.size(), [&](size_t task, size_t /*thread*/) {
    const Range part = even_part(size, cpu_.pool.size(), task);
    std::copy_n(&cache_[copy.from * size + part.begin], part.size(), &cache_[copy.to * size + part.begin]);
  });
}

void Attention::turn_head(const Input& input, size_t index, size_t head, Role norm, float factor, float* output) const {
  const float* values = input.projections + index * projection_width() + head * head_size_;
  float weighed[kLargestHead];
  if (const float* weights = weights_.values({norm, input.layer})) {
    const float squares = cpu_.kernels.weigh(std::exchange(values, weighed), weights, head_size_, weighed);
    factor /= std::sqrt(squares / static_cast<float>(head_size_) + spec_.norm_epsilon);
  }
  const size_t table = 2 * (input.batch.first_row + index) + (spec_.is_windowed(input.layer) ? 1 : 0);
  cpu_.kernels.rotate(values, input.turns + table * head_size_, head_size_, spec_.rope_layout, factor, output);
}

void Attention::remember(const Input& input) {
  const size_t groups = ceil_div(input.batch.rows.size(), kRowsPerStoreTask);
  cpu_.pool.run(kv_heads_.size() * groups, [&](size_t task, size_t /*thread*/) {
    const size_t head = task / groups;
    const Range rows = even_part(input.batch.rows.size(), groups, task % groups);
    for (size_t i = rows.begin; i < rows.end; ++i) {
      const Batch::Row& row = input.batch.rows[i];
      float key[kLargestHead];
      turn_head(input, i, heads_.size() + head, Role::KeyNorm, 1.0F, key);
      const float* value =
          input.projections + i * projection_width() + (heads_.size() + kv_heads_.size() + head) * head_size_;
      const size_t page = row.segment->pages[row.position / kPagePositions];
      Half* cached = &cache_[layout_.offset(page, input.layer, kv_heads_.begin + head)];
      if (cpu_.kernels.store_position(key, value, head_size_, row.position % kPagePositions, cached)) continue;
      // The cache stays finite, so the NaN reaches the logits through a query that reads this head.
      const size_t query = std::max(heads_.begin, (kv_heads_.begin + head) * spec_.heads_per_kv_head()) - heads_.begin;
      input.projections[i * projection_width() + query * head_size_] = NAN;
    }
  });
}

void Attention::attend(const Input& input, float* output) {
  ThreadPool& pool = cpu_.pool;
  cut_tiles(input);
  size_t most_spans = 0;
  for (const Tile& tile : tiles_) most_spans = std::max(most_spans, tile.spans.size());

  if (most_spans <= 1 || pool.size() == 1 || tiles_.size() >= kTilesPerThread * pool.size()) {
    return pool.run(tiles_.size(), [&](size_t task, size_t thread) {
      const Tile& tile = tiles_[task];
      Scratch& scratch = scratch_[thread];
      gather_queries(input, tile, scratch);
      attend_span(input, tile, tile.spans.begin, scratch, scratch.total);
      for (size_t span = tile.spans.begin + 1; span < tile.spans.end; ++span) {
        attend_span(input, tile, span, scratch, scratch.latest);
        merge(scratch.latest, scratch.total);
      }
      write_output(tile, scratch.total, output);
    });
  }

  // This grows only in the first layers of a step whose context is the longest yet.
  while (span_partials_.size() < tiles_.size() * most_spans) span_partials_.push_back(make_partial());
  pool.run(tiles_.size() * most_spans, [&](size_t task, size_t thread) {
    const Tile& tile = tiles_[task / most_spans];
    if (task % most_spans >= tile.spans.size()) return;
    gather_queries(input, tile, scratch_[thread]);
    attend_span(input, tile, tile.spans.begin + task % most_spans, scratch_[thread], span_partials_[task]);
  });
  pool.run(tiles_.size(), [&](size_t task, size_t /*thread*/) {
    Partial* partials = &span_partials_[task * most_spans];
    for (size_t span = 1; span < tiles_[task].spans.size(); ++span) merge(partials[span], partials[0]);
    write_output(tiles_[task], partials[0], output);
  });
}

void Attention::cut_tiles(const Input& input) {
  const std::vector<Batch::Row>& all = input.batch.rows;
  const size_t group = spec_.heads_per_kv_head();
  tiles_.clear();
  for (size_t kv_head = kv_heads_.begin; kv_head < kv_heads_.end; ++kv_head) {
    const Range heads{std::max(heads_.begin, kv_head * group), std::min(heads_.end, (kv_head + 1) * group)};
    for (Range rows; rows.end < all.size(); rows.begin = rows.end) {
      while (rows.end < all.size() && rows.size() < tile_rows_ && all[rows.end].segment == all[rows.begin].segment)
        ++rows.end;
      const Range positions{visible_positions(spec_, input.layer, all[rows.begin]).begin,
                            visible_positions(spec_, input.layer, all[rows.end - 1]).end};
      tiles_.push_back({kv_head, heads, rows, positions.in_units(kSpanPositions)});
    }
  }
}

void Attention::gather_queries(const Input& input, const Tile& tile, Scratch& scratch) const {
  const float scale = spec_.score_scale();
  float* query = scratch.queries.data();
  for (size_t row = tile.rows.begin; row < tile.rows.end; ++row) {
    for (size_t head = tile.heads.begin; head < tile.heads.end; ++head, query += head_size_) {
      turn_head(input, input.batch.rows[row].index, head - heads_.begin, Role::QueryNorm, scale, query);
    }
  }
}

void Attention::attend_span(const Input& input, const Tile& tile, size_t span, Scratch& scratch,
                            Partial& result) const {
  const size_t start = span * kSpanPositions;
  const auto within_span = [&](size_t position) {
    return static_cast<uint32_t>(std::clamp(position, start, start + kSpanPositions) - start);
  };
  size_t first = 0;
  size_t count = 0;
  for (size_t row = tile.rows.begin; row < tile.rows.end; ++row) {
    const Range positions = visible_positions(spec_, input.layer, input.batch.rows[row]);
    const Visible visible{within_span(positions.begin), within_span(positions.end)};
    if (visible.end == 0) first += tile.heads.size();
    if (visible.begin == visible.end) continue;
    std::fill_n(&scratch.visible[count], tile.heads.size(), visible);
    count += tile.heads.size();
  }
  result.queries = {first, first + count};

  const std::vector<uint32_t>& pages = input.batch.rows[tile.rows.begin].segment->pages;
  const auto page = [&](size_t offset) {
    return &cache_[layout_.offset(pages[std::min(span * kSpanPages + offset, pages.size() - 1)], input.layer,
                                  tile.kv_head)];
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
  cpu_.kernels.attend(work);
}

void Attention::merge(const Partial& next, Partial& total) const {
  for (size_t query = next.queries.begin; query < next.queries.end; ++query) {
    float* values = &total.values[query * head_size_];
    SoftmaxPart& kept = total.parts[query];
    const SoftmaxPart& added = next.parts[query];
    if (query >= total.queries.end) {
      std::copy_n(&next.values[query * head_size_], head_size_, values);
      kept = added;
      continue;
    }
    const float decay = std::exp(-std::min(std::abs(kept.maximum - added.maximum), 60.0F));
    const auto [kept_factor, added_factor] =
        kept.maximum < added.maximum ? std::pair(decay, 1.0F) : std::pair(1.0F, decay);
    cpu_.kernels.blend(values, kept_factor, &next.values[query * head_size_], added_factor, head_size_);
    kept = {std::max(kept.maximum, added.maximum), kept.sum * kept_factor + added.sum * added_factor};
  }
  total.queries.end = next.queries.end;
}

void Attention::write_output(const Tile& tile, const Partial& total, float* output) const {
  size_t query = 0;
  for (size_t row = tile.rows.begin; row < tile.rows.end; ++row) {
    for (size_t head = tile.heads.begin; head < tile.heads.end; ++head, ++query) {
      const float* values = &total.values[query * head_size_];
      float* target = output + (row * heads_.size() + head - heads_.begin) * head_size_;
      std::copy_n(values, head_size_, target);
      cpu_.kernels.blend(target, 1.0F / total.parts[query].sum, values, 0.0F, head_size_);
    }
  }
}

}  // namespace dllama
