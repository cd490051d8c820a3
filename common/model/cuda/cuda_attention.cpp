#include "common/model/cuda/cuda_attention.h"

#include <algorithm>

#include "common/model/cuda/sizes.h"

namespace dllama::gpu {
namespace {

static_assert(kLargestHead <= kLargestGpuHead);

/// A batch's rows times its splits stay within this, unless it has just one split.
constexpr size_t kMostSplitRows = kFewRows * kMostSplits;

}  // namespace

CudaAttention::CudaAttention(Stream& stream, const ModelSpec& spec, const Shard& shard, size_t kv_pages,
                             const ShardWeights& weights)
    : stream_(stream),
      spec_(spec),
      weights_(weights),
      layout_(spec, shard),
      most_splits_(std::min(kMostSplits, ceil_div(kv_pages * kPagePositions, kSplitSpan))),
      turns_(stream.allocate<float>(most_rows(spec) * 2 * spec.head_size)),
      places_(stream.allocate<RowPlace>(2 * most_rows(spec))),
      runs_(stream.allocate<RowRun>(2 * most_rows(spec))),
      pages_(stream.allocate<uint32_t>(most_listed_pages(spec, most_rows(spec), kv_pages))) {
  shape_ = {.head_size = spec.head_size,
            .heads = shard.heads,
            .kv_heads = shard.kv_heads(spec),
            .heads_per_kv_head = spec.heads_per_kv_head(),
            .pages = pages_,
            .cache = stream.allocate_zeros<Half>(kv_pages * layout_.page_values()),
            .page_values = layout_.page_values()};
  shape_.projections = stream.allocate<float>(most_rows(spec) * shape_.projection_width());
  const size_t slots = std::max(kMostSplitRows, most_rows(spec)) * shard.heads.size();
  scratch_.softmaxes = stream.allocate<SplitSoftmax>(slots);
  scratch_.values = stream.allocate<float>(slots * spec.head_size);
}

void CudaAttention::copy_page(PageCopy copy) const {
  const size_t size = layout_.page_values();
  stream_.copy(shape_.cache + copy.to * size, shape_.cache + copy.from * size, size * sizeof(Half),
               cudaMemcpyDeviceToDevice);
}

void CudaAttention::start_pass(const Pass& pass) {
  listings_.clear();
  listed_places_.clear();
  listed_runs_.clear();
  listed_pages_.clear();
  listed_segments_.clear();
  for (const Batch& batch : pass.halves) list(batch);
  for (const Batch& batch : pass.kept) list(batch);
  stream_.upload(pass.turns, turns_);
  stream_.upload(listed_places_, places_);
  stream_.upload(listed_runs_, runs_);
  stream_.upload(listed_pages_, pages_);
}

void CudaAttention::list(const Batch& batch) {
  const size_t first = listed_places_.size();
  // In a graph the count of runs cannot depend on where segments end.
  const size_t longest_run = batch.rows.size() <= kFewRows ? 1 : kTileQueries / spec_.heads_per_kv_head();
  for (size_t index = 0; index < batch.rows.size(); ++index) {
    const Batch::Row& row = batch.rows[index];
    auto segment =
        std::ranges::find_if(listed_segments_, [&](const auto& listed) { return listed.first == row.segment; });
    if (segment == listed_segments_.end()) {
      segment = listed_segments_.emplace(segment, row.segment, listed_pages_.size());
      listed_pages_.insert(listed_pages_.end(), row.segment->pages.begin(), row.segment->pages.end());
    }
    listed_places_.push_back({static_cast<uint32_t>(row.position), static_cast<uint32_t>(row.index),
                              static_cast<uint32_t>(visible_positions(spec_, 0, row).end), segment->second});
    if (index > 0 && row.segment == batch.rows[index - 1].segment && listed_runs_.back().count < longest_run) {
      ++listed_runs_.back().count;
    } else {
      listed_runs_.push_back({static_cast<uint32_t>(index), 1});
    }
  }
  listings_.push_back({&batch, first, listed_runs_.size() - first});
  listed_runs_.resize(listed_places_.size());
}

const CudaAttention::Listing& CudaAttention::listing_of(const Batch& batch) const {
  return *std::ranges::find_if(listings_, [&](const Listing& entry) { return entry.batch == &batch; });
}

const RowPlace* CudaAttention::places(const Batch& batch) const { return places_ + listing_of(batch).first; }

Attention CudaAttention::arguments(size_t layer, const Batch& batch) const {
  Attention attention = shape_;
  attention.window = spec_.is_windowed(layer) ? static_cast<uint32_t>(std::min(spec_.window, spec_.context)) : 0;
  attention.places = places(batch);
  attention.rows = batch.rows.size();
  attention.cache += layout_.offset(0, layer, shape_.kv_heads.begin);
  return attention;
}

void CudaAttention::remember(size_t layer, const Batch& batch) const {
  const size_t table = 2 * batch.first_row + (spec_.is_windowed(layer) ? 1 : 0);
  gpu::remember(stream_.handle(), arguments(layer, batch),
                {turns_ + table * spec_.head_size, spec_.rope_layout, weights_.values({Role::QueryNorm, layer}),
                 weights_.values({Role::KeyNorm, layer}), spec_.norm_epsilon, spec_.score_scale()});
}

void CudaAttention::attend(size_t layer, const Batch& batch, const Rows& output) const {
  Splits splits = scratch_;
  splits.runs = runs_ + listing_of(batch).first;
  splits.run_count = listing_of(batch).runs;
  splits.count = std::clamp<size_t>(kMostSplitRows / batch.rows.size(), 1, most_splits_);
  gpu::attend(stream_.handle(), arguments(layer, batch), splits, output);
}

}  // namespace dllama::gpu
