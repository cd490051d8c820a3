// Routing, with no word to the host: later launches are sized for any choice of experts.
#include "kernels/cuda/warp.cuh"

namespace dllama::gpu {
namespace {

constexpr unsigned kMostExperts = kWarp * kWarp;

__global__ void score_kernel(const float* router, Rows input, size_t rows, Routes routes) {
  const auto experts = static_cast<unsigned>(routes.experts);
  const size_t row = warp_item() / experts;
  if (row >= rows) return;
  const float score =
      ordered_dot(router + warp_item() % experts * input.width, input.floats + row * input.width, input.width);
  if (threadIdx.x == 0) routes.scores[warp_item()] = score;
}

struct Pick {
  /// kMostExperts for none.
  unsigned expert = kMostExperts;
  float score = 0;
};

/// The lower expert wins a tie. Scores that are not numbers still give some expert.
__device__ Pick better_of(Pick a, Pick b) {
  if (a.expert == kMostExperts || b.expert == kMostExperts) return a.expert < b.expert ? a : b;
  return b.score > a.score || (b.score == a.score && b.expert < a.expert) ? b : a;
}

/// A warp takes a row. Lane i looks after every 32nd expert, and keeps the ith choice.
__global__ void choose_kernel(const float* factors, size_t rows, Routes routes) {
  const size_t row = warp_item();
  if (row >= rows) return;
  uint32_t taken = 0;
  Pick kept;
  for (unsigned choice = 0; choice < routes.active; ++choice) {
    Pick best;
    for (unsigned expert = threadIdx.x; expert < routes.experts; expert += kWarp) {
      if ((taken >> (expert / kWarp) & 1) == 0)
        best = better_of(best, {expert, routes.scores[row * routes.experts + expert]});
    }
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      best = better_of(
          best, {__shfl_xor_sync(kAllLanes, best.expert, distance), __shfl_xor_sync(kAllLanes, best.score, distance)});
    }
    best.expert = __shfl_sync(kAllLanes, best.expert, 0);
    if (best.expert % kWarp == threadIdx.x) taken |= 1U << (best.expert / kWarp);
    if (choice == threadIdx.x) kept = best;
  }
  const float highest = __shfl_sync(kAllLanes, kept.score, 0);
  const float weight = threadIdx.x < routes.active ? expf((kept.score - highest) * factors[row]) : 0.0F;
  const float total = warp_sum(weight);
  if (threadIdx.x >= routes.active) return;
  routes.chosen[row * routes.active + threadIdx.x] = kept.expert;
  routes.weights[row * routes.active + threadIdx.x] = weight / total;
}

/// One block, with a thread for each expert.
__global__ void __launch_bounds__(kMostExperts)
    sort_kernel(Routes routes, unsigned choices, unsigned tile_rows, unsigned tiles) {
  __shared__ unsigned counts[kMostExperts];
  const unsigned expert = thread_in_block();
  unsigned count = 0;
  for (unsigned choice = 0; choice < choices; ++choice)
    count += load<uint32_t>(routes.chosen + choice) == expert ? 1 : 0;
  counts[expert] = count;
  for (unsigned tile = expert; tile < tiles; tile += blockDim.y * kWarp) routes.tiles[tile] = {};
  __syncthreads();
  if (count == 0) return;

  unsigned first = 0;
  unsigned tile = 0;
  for (unsigned earlier = 0; earlier < expert; ++earlier) {
    first += counts[earlier];
    tile += (counts[earlier] + tile_rows - 1) / tile_rows;
  }
  for (unsigned done = 0; done < count; done += tile_rows) {
    routes.tiles[tile++] = {expert, first + done, count - done < tile_rows ? count - done : tile_rows};
  }
  for (unsigned choice = 0; choice < choices; ++choice) {
    if (load<uint32_t>(routes.chosen + choice) == expert) routes.order[first++] = choice;
  }
}

__global__ void sum_kernel(const float* choices, size_t active, size_t rows, size_t width, float* output) {
  const auto blocks = static_cast<unsigned>(width / kBlock);
  const size_t row = warp_item() / blocks;
  const size_t column = warp_item() % blocks * kBlock + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (size_t choice = row * active; choice < (row + 1) * active; ++choice) sum += choices[choice * width + column];
  output[row * width + column] = sum;
}

}  // namespace

void route(StreamHandle stream, const float* router, const Rows& input, size_t rows, const Routes& routes) {
  launch_warps(score_kernel, stream, rows * routes.experts, router, input, rows, routes);
  launch_warps(choose_kernel, stream, rows, input.factors, rows, routes);
  launch(sort_kernel, stream, {1}, ceil_div(routes.experts, kWarp), routes, static_cast<unsigned>(rows * routes.active),
         static_cast<unsigned>(rows_in_tile(rows)), static_cast<unsigned>(most_expert_tiles(routes, rows)));
}

void sum_choices(StreamHandle stream, const float* choices, size_t active, size_t rows, size_t width, float* output) {
  launch_warps(sum_kernel, stream, rows * width / kBlock, choices, active, rows, width, output);
}

}  // namespace dllama::gpu
