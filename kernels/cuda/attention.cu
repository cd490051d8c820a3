// A KV head's page holds keys as [channel / 8][position][8], then values as [position / 8][channel][8]. So in both of
// attention's products a thread owns an output, and loads 128 bits of what it sums over right beside its neighbour's.
#include "kernels/cuda/warp.cuh"

namespace dllama::gpu {
namespace {

constexpr unsigned kEight = 8;
constexpr unsigned kSpanWarps = kSplitSpan / kWarp;
constexpr unsigned kChannelsPerThread = kLargestGpuHead / kSplitSpan;
static_assert(kMostSplits <= kWarp);

/// `kv_head` counts within the shard.
__device__ Half* page_of(const Attention& attention, const RowPlace& place, unsigned position, size_t kv_head) {
  return attention.cache + attention.pages[place.first_page + position / kPagePositions] * attention.page_values +
         kv_head * 2 * kPagePositions * attention.head_size;
}

__device__ size_t key_offset(unsigned position, unsigned channel) {
  return (channel / kEight * kPagePositions + position % kPagePositions) * kEight + channel % kEight;
}

__device__ size_t value_offset(size_t head_size, unsigned position, unsigned channel) {
  return kPagePositions * head_size + (position % kPagePositions / kEight * head_size + channel) * kEight +
         position % kEight;
}

/// A warp takes one head of a row's queries, or of its keys and values.
__global__ void remember_kernel(const __grid_constant__ Attention attention, Rotation rotation) {
  const size_t size = attention.head_size;
  const size_t queries = attention.heads.size();
  const size_t keys = attention.kv_heads.size();
  const auto heads = static_cast<unsigned>(queries + keys);
  const size_t head = warp_item() % heads;
  if (warp_item() / heads >= attention.rows) return;
  const RowPlace place = attention.places[warp_item() / heads];
  float* values = attention.projections + place.index * attention.projection_width() + head * size;

  const bool is_query = head < queries;
  Half* page = is_query ? nullptr : page_of(attention, place, place.position, head - queries);
  const float* norm = is_query ? rotation.query_norm : rotation.key_norm;
  float factor = is_query ? rotation.query_scale : 1.0F;
  if (norm != nullptr) factor *= norm_factor(ordered_dot(values, values, size), size, rotation.epsilon);
  // Values are multiplied even while out of sight, so a NaN among them is cached in the key instead.
  for (unsigned channel = threadIdx.x; channel < size && !is_query; channel += kWarp) {
    const float value = values[keys * size + channel];
    if (std::isnan(value)) factor = value;
    page[value_offset(size, place.position, channel)] = static_cast<Half>(half_bits(std::isnan(value) ? 0 : value));
  }
  __syncwarp();  // lanes go on to write what others have read

  const auto read = [&](unsigned channel) {
    return values[channel] * (norm != nullptr ? norm[channel] : 1.0F) * factor;
  };
  const auto write = [&](unsigned channel, float value) {
    if (is_query) {
      values[channel] = value;
    } else {
      page[key_offset(place.position, channel)] = static_cast<Half>(half_bits(value));
    }
  };
  const float* turns = rotation.turns + place.index * 2 * size;
  const auto pairs = static_cast<unsigned>(size / 2);
  for (unsigned pair = threadIdx.x; pair < pairs; pair += kWarp) {
    const unsigned first = rotation.layout == RopeLayout::Halves ? pair : 2 * pair;
    const unsigned second = rotation.layout == RopeLayout::Halves ? pairs + pair : first + 1;
    const float x = read(first);
    const float y = read(second);
    write(first, x * turns[pair] - y * turns[pairs + pair]);
    write(second, x * turns[pairs + pair] + y * turns[pair]);
  }
}

/// Adds to each query's sum the product of eight cached values with its factors from `column` on.
template <unsigned Width>
__device__ __forceinline__ void add_products(const Half* cached, const float (&factors)[kTileQueries][Width],
                                             unsigned column, unsigned queries, float (&sums)[kTileQueries]) {
  const auto pairs = load<uint4>(cached);
  const float values[kEight]{low_half(pairs.x), high_half(pairs.x), low_half(pairs.y), high_half(pairs.y),
                             low_half(pairs.z), high_half(pairs.z), low_half(pairs.w), high_half(pairs.w)};
#pragma unroll
  for (unsigned query = 0; query < kTileQueries; ++query) {
    if (query >= queries) break;
#pragma unroll
    for (unsigned i = 0; i < kEight; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(&factors[query][column + i]);
      sums[query] = fmaf(values[i], four.x, sums[query]);
      sums[query] = fmaf(values[i + 1], four.y, sums[query]);
      sums[query] = fmaf(values[i + 2], four.z, sums[query]);
      sums[query] = fmaf(values[i + 3], four.w, sums[query]);
    }
  }
}

/// A warp turns a query's scores for one span into weights, and returns by how much the earlier ones shrink.
__device__ float soften(float (&scores)[kSplitSpan], SplitSoftmax& softmax) {
  const SplitSoftmax before = softmax;
  float maximum = before.maximum;
  for (unsigned i = threadIdx.x; i < kSplitSpan; i += kWarp) maximum = fmaxf(maximum, scores[i]);
  maximum = warp_max(maximum);
  const float base = maximum > -INFINITY ? maximum : 0.0F;
  float sum = 0;
  for (unsigned i = threadIdx.x; i < kSplitSpan; i += kWarp) sum += scores[i] = expf(scores[i] - base);
  sum = warp_sum(sum);
  const float decay = expf(before.maximum - base);
  __syncwarp();
  if (threadIdx.x == 0) softmax = {maximum, fmaf(before.sum, decay, sum)};
  return decay;
}

/// The queries of a block: some heads of one KV head, for a run of rows.
struct Tile {
  RowRun run;
  /// Both count within the shard.
  size_t kv_head;
  size_t first_head;
  unsigned heads;

  __device__ Tile(const Attention& attention, const Splits& splits) : run(splits.runs[blockIdx.x]) {
    const Range own = attention.heads;
    const size_t group = attention.heads_per_kv_head;
    const auto chunks = static_cast<unsigned>(ceil_div(group, kTileQueries));
    kv_head = blockIdx.y / chunks;
    const size_t group_begin = (attention.kv_heads.begin + kv_head) * group;
    const size_t chunk_begin = group_begin + blockIdx.y % chunks * kTileQueries;
    const size_t begin = std::max(chunk_begin, own.begin);
    const size_t end = std::min(std::min(chunk_begin + kTileQueries, group_begin + group), own.end);
    first_head = begin - own.begin;
    heads = begin < end ? static_cast<unsigned>(end - begin) : 0;
  }

  [[nodiscard]] __device__ size_t row(unsigned query) const { return run.first + query / heads; }
  [[nodiscard]] __device__ size_t head(unsigned query) const { return first_head + query % heads; }
};

__device__ unsigned first_visible(const Attention& attention, const RowPlace& place) {
  return attention.window > 0 && place.end > attention.window ? place.end - attention.window : 0;
}

/// The grid is [run][chunk of a KV head's query heads][split]. A split takes every gridDim.z-th span that the tile
/// sees.
__global__ void __launch_bounds__(kSplitSpan, 4)
    attend_kernel(const __grid_constant__ Attention attention, const __grid_constant__ Splits splits) {
  __shared__ __align__(16) float queries[kTileQueries][kLargestGpuHead];
  __shared__ __align__(16) float scores[kTileQueries][kSplitSpan];
  __shared__ SplitSoftmax softmaxes[kTileQueries];
  __shared__ float decays[kTileQueries];
  __shared__ uint2 visible[kTileQueries];

  const Tile tile(attention, splits);
  const unsigned count = tile.run.count * tile.heads;
  const unsigned thread = thread_in_block();
  const auto size = static_cast<unsigned>(attention.head_size);
  const auto slot = [&](unsigned query) {
    return (tile.row(query) * attention.heads.size() + tile.head(query)) * gridDim.z + blockIdx.z;
  };
  const RowPlace place = attention.places[tile.run.first];
  const unsigned begin = first_visible(attention, place);
  const unsigned end = attention.places[tile.run.first + tile.run.count - 1].end;
  unsigned start = (begin / kSplitSpan + blockIdx.z) * kSplitSpan;
  if (count == 0 || start >= end) {
    if (thread < count) splits.softmaxes[slot(thread)] = {-INFINITY, 0};
    return;
  }

  for (unsigned query = threadIdx.y; query < count; query += kSpanWarps) {
    const RowPlace own = attention.places[tile.row(query)];
    const float* source = attention.projections + own.index * attention.projection_width() + tile.head(query) * size;
    for (unsigned channel = threadIdx.x; channel < size; channel += kWarp) queries[query][channel] = source[channel];
    if (threadIdx.x != 0) continue;
    softmaxes[query] = {-INFINITY, 0};
    visible[query] = uint2{first_visible(attention, own), own.end};
  }
  __syncthreads();

  float outputs[kChannelsPerThread][kTileQueries]{};
  for (; start < end; start += gridDim.z * kSplitSpan) {
    const unsigned position = start + thread;
    float sums[kTileQueries]{};
    if (position >= begin && position < end) {
      const Half* page = page_of(attention, place, position, tile.kv_head);
#pragma unroll 4
      for (unsigned channel = 0; channel < size; channel += kEight) {
        add_products(page + key_offset(position, channel), queries, channel, count, sums);
      }
    }
#pragma unroll
    for (unsigned query = 0; query < kTileQueries; ++query) {
      if (query >= count) break;
      scores[query][thread] = position >= visible[query].x && position < visible[query].y ? sums[query] : -INFINITY;
    }
    __syncthreads();

    for (unsigned query = threadIdx.y; query < count; query += kSpanWarps) {
      const float decay = soften(scores[query], softmaxes[query]);
      if (threadIdx.x == 0) decays[query] = decay;
    }
    __syncthreads();

    // Positions that a query does not see have no weight, and the cache holds only finite values.
#pragma unroll
    for (unsigned part = 0; part < kChannelsPerThread; ++part) {
      const unsigned channel = part * kSplitSpan + thread;
      if (channel >= size) break;
#pragma unroll
      for (unsigned query = 0; query < kTileQueries; ++query) {
        if (query < count) outputs[part][query] *= decays[query];
      }
#pragma unroll 1
      for (unsigned first = start; first < start + kSplitSpan && first < end; first += kWarp) {
        const Half* page = page_of(attention, place, first, tile.kv_head);
#pragma unroll
        for (unsigned offset = 0; offset < kWarp; offset += kEight) {
          add_products(page + value_offset(size, first + offset, channel), scores, first - start + offset, count,
                       outputs[part]);
        }
      }
    }
    __syncthreads();
  }

  if (thread < count) splits.softmaxes[slot(thread)] = softmaxes[thread];
#pragma unroll
  for (unsigned query = 0; query < kTileQueries; ++query) {
    if (query >= count) break;
    float* target = splits.values + slot(query) * size;
#pragma unroll
    for (unsigned part = 0; part < kChannelsPerThread; ++part) {
      if (part * kSplitSpan + thread < size) target[part * kSplitSpan + thread] = outputs[part][query];
    }
  }
}

/// A warp merges the splits for one block of a head's output. Lane i weighs the ith split.
__global__ void merge_kernel(Splits splits, size_t all_heads, unsigned head_size, Rows output) {
  const size_t head = warp_item() / (head_size / kWarp);
  const size_t channel = warp_item() % (head_size / kWarp) * kWarp + threadIdx.x;
  if (head >= all_heads) return;
  const SplitSoftmax own =
      threadIdx.x < splits.count ? splits.softmaxes[head * splits.count + threadIdx.x] : SplitSoftmax{-INFINITY, 0};
  const float own_weight = expf(own.maximum - warp_max(own.maximum));
  const float total = warp_sum(own_weight * own.sum);
  float sum = 0;
  for (int split = 0; split < static_cast<int>(splits.count); ++split) {
    const float weight = __shfl_sync(kAllLanes, own_weight, split);
    // A split without positions has written no values.
    if (weight > 0) sum = fmaf(weight, splits.values[(head * splits.count + split) * head_size + channel], sum);
  }
  store_block(output, size_t{warp_item()} * kBlock, sum / total);
}

}  // namespace

void remember(StreamHandle stream, const Attention& attention, const Rotation& rotation) {
  launch_warps(remember_kernel, stream, attention.rows * (attention.heads.size() + attention.kv_heads.size()),
               attention, rotation);
}

void attend(StreamHandle stream, const Attention& attention, const Splits& splits, const Rows& output) {
  const size_t chunks = attention.kv_heads.size() * ceil_div(attention.heads_per_kv_head, kTileQueries);
  launch(attend_kernel, stream, {splits.run_count, chunks, splits.count}, kSpanWarps, attention, splits);
  launch_warps(merge_kernel, stream, attention.rows * output.width / kBlock, splits,
               attention.rows * attention.heads.size(), static_cast<unsigned>(attention.head_size), output);
}

}  // namespace dllama::gpu
