#include "root/cluster/cost_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "common/model/cuda/sizes.h"
#include "common/model/rank.h"
#include "root/cluster/shares.h"

namespace dllama {
namespace {

/// Norms, attention and waiting for threads, on top of the matrix products.
constexpr double kOtherWork = 1.06;
/// The part of a wait that prefetching the next matrix wins back, and the longest wait that it can fill.
constexpr double kPrefetchGain = 0.25;
constexpr double kPrefetchSeconds = 300e-6;
/// A core's time to encrypt and send one small message and to receive another, as measured on Zen 5.
constexpr double kMessageSeconds = 15e-6;
/// Estimates for half a layer on a GPU: its small kernels, and an exchange's way to the host and back.
constexpr double kGpuLaunchSeconds = 12e-6;
constexpr double kGpuExchangeSeconds = 30e-6;

enum Work : uint8_t { kAttention, kFeedForward, kOutput };

/// Adds the time for one device's part of a shard.
void add_seconds(const ModelSpec& spec, const Shard& part, const NodeSpeed& speed, size_t rows,
                 std::array<double, 3>& seconds) {
  // A GPU reads its weights again for every eight rows, until cuBLAS takes over at about the cost of eight such passes.
  const bool on_gpu = part.gpu_layers > 0;
  const size_t passes = !on_gpu ? 1 : rows <= gpu::kMostRowsWithoutBlas ? ceil_div(rows, 8) : 8;
  count_slices(spec, part, [&](const Slice& slice, size_t count) {
    const Role role = slice.id.role;
    const Work work = role < Role::AttentionNorm ? kOutput : role < Role::FeedForwardNorm ? kAttention : kFeedForward;
    const double products =
        work == kOutput || rows == 1 ? 0 : static_cast<double>(rows * products_per_row(spec, slice));
    const double bytes = bytes_read(spec, slice, rows) * static_cast<double>(work == kOutput ? 1 : passes);
    seconds[work] += static_cast<double>(count) * kOtherWork *
                     std::max(bytes / speed.stream_bytes_per_second, products / speed.products_per_second);
  });
}

/// The slowest rank's time for each part, over all the stage's layers.
std::array<double, 3> compute_seconds(const ModelSpec& spec, const Plan& plan, const Survey& survey, Range stage,
                                      size_t rows) {
  // Ranks meet in every layer, so one whose GPU has only the last layers holds the others back until then.
  std::set<size_t> ends{plan.shards[stage.begin].layers.end};
  for (size_t rank = stage.begin; rank < stage.end; ++rank) ends.insert(plan.shards[rank].on_cpu().layers.end);
  std::array<double, 3> total{};
  size_t begin = plan.shards[stage.begin].layers.begin;
  for (const size_t end : ends) {
    if (end == begin) continue;
    std::array<double, 3> slowest{};
    for (size_t rank = stage.begin; rank < stage.end; ++rank) {
      const Shard& shard = plan.shards[rank];
      const bool on_gpu = shard.on_gpu().layers.contains(begin);
      const Shard part{{begin, end},
                       shard.heads,
                       shard.hidden,
                       end == shard.layers.end ? shard.vocabulary : Range{},
                       on_gpu ? end - begin : 0};
      // One token passes through a chain's stages in turn, so each has its machine to itself.
      const NodeSpeed& cpu_speed = rows == 1 && stage.size() == 1 ? survey[rank].speed_alone : survey[rank].speed;
      const double fixed =
          static_cast<double>(part.gpu_layers) * (kGpuLaunchSeconds + (stage.size() > 1 ? kGpuExchangeSeconds : 0));
      std::array<double, 3> seconds{fixed, fixed, 0};
      add_seconds(spec, part, on_gpu ? survey[rank].gpu_speed : cpu_speed, rows, seconds);
      for (size_t work = 0; work < slowest.size(); ++work) slowest[work] = std::max(slowest[work], seconds[work]);
    }
    for (size_t work = 0; work < total.size(); ++work) total[work] += slowest[work];
    begin = end;
  }
  return total;
}

/// Links between workers are taken to be like the worst of their links to the root.
LinkSpeed worst_link(const Survey& survey, Range ranks) {
  LinkSpeed worst{0, std::numeric_limits<double>::infinity()};
  for (size_t rank = std::max<size_t>(1, ranks.begin); rank < ranks.end; ++rank) {
    worst.delay_seconds = std::max(worst.delay_seconds, survey[rank].link.delay_seconds);
    worst.bytes_per_second = std::min(worst.bytes_per_second, survey[rank].link.bytes_per_second);
  }
  return worst;
}

double transfer_seconds(const LinkSpeed& link, size_t hops, size_t bytes) {
  return static_cast<double>(hops) * link.delay_seconds + static_cast<double>(bytes) / link.bytes_per_second;
}

double exchange_seconds(const LinkSpeed& link, size_t ranks, size_t bytes) {
  if (ranks == 1) return 0;
  return should_scatter(ranks, bytes) ? transfer_seconds(link, 2, 2 * (ranks - 1) * bytes / ranks)
                                      : transfer_seconds(link, 1, (ranks - 1) * bytes);
}

double weights_per_layer(const ModelSpec& spec) {
  return static_cast<double>(spec.width * (2 * (spec.heads + spec.kv_heads) * spec.head_size + 3 * spec.hidden));
}

double stage_seconds(const ModelSpec& spec, const Plan& plan, const Survey& survey, Range stage, size_t rows) {
  const std::array<double, 3> compute = compute_seconds(spec, plan, survey, stage, rows);
  const auto layers = static_cast<double>(plan.shards[stage.begin].layers.size());
  const size_t halves = rows >= kFewestRowsToHalve ? 2 : 1;
  const size_t bytes = PartialSumCodec::usual_bytes(plan.exchange_type, rows * spec.width / halves);
  const double exchange = exchange_seconds(worst_link(survey, stage), stage.size(), bytes);
  const bool sends_early = plan.sends_early && rows == 1;
  const size_t messages = (stage.size() - 1) * (sends_early || should_scatter(stage.size(), bytes) ? 2 : 1);
  // This goes on while the wire is busy, but no computing does.
  const double handling = kMessageSeconds * static_cast<double>(messages);
  const double layer_compute = compute[kAttention] + compute[kFeedForward];
  if (halves == 1) {
    double waits = 0;
    for (const Role norm : {Role::AttentionNorm, Role::FeedForwardNorm}) {
      const double spell = layer_compute * static_cast<double>(weights_per_spell(spec, norm)) / weights_per_layer(spec);
      const double wait = std::max(0.0, exchange - handling - (sends_early ? spell / layers : 0));
      waits += layers * (handling + wait - kPrefetchGain * std::min(wait, kPrefetchSeconds));
    }
    return layer_compute + waits + compute[kOutput];
  }
  const auto overlapped = [&](Work work) {
    return std::max(compute[work] + 2 * layers * handling, 2 * layers * exchange);
  };
  return overlapped(kAttention) + overlapped(kFeedForward) + exchange + compute[kOutput];
}

double predict(const ModelSpec& spec, const Plan& plan, const Survey& survey, size_t rows, size_t chunks) {
  const size_t ranks = plan.shards.size();
  double first_chunk = worst_link(survey, {ranks - 1, ranks}).delay_seconds;  // the reply
  double slowest_stage = 0;
  for (Range stage; stage.end < ranks;) {
    stage = plan.stage_of(stage.end);
    const size_t receivers = stage.size() - (stage.begin == 0 ? 1 : 0);
    const WeightType type = stage.begin == 0 ? spec.type({Role::Embedding}) : WeightType::F32;
    const double input = transfer_seconds(worst_link(survey, stage), 1, receivers * rows * row_bytes(type, spec.width));
    const double work = stage_seconds(spec, plan, survey, stage, rows);
    first_chunk += input + work;
    slowest_stage = std::max(slowest_stage, stage.begin == 0 ? input + work : std::max(input, work));
  }
  return first_chunk + static_cast<double>(chunks - 1) * slowest_stage;
}

}  // namespace

size_t products_per_row(const ModelSpec& spec, const Slice& slice) {
  return (slice.experts > 1 ? spec.active_experts : 1) * slice.rows.size() * slice.columns.size();
}

double bytes_read(const ModelSpec& spec, const Slice& slice, size_t rows) {
  const double unchosen =
      slice.experts > 1 ? 1 - static_cast<double>(spec.active_experts) / static_cast<double>(spec.experts) : 0;
  return static_cast<double>(slice.packed_bytes()) * (1 - std::pow(unchosen, rows));
}

double mixed_speed(const ModelSpec& spec, const NodeSpeed& speed) {
  double seconds = 0;
  count_slices(spec, whole_model(spec), [&](const Slice& slice, size_t count) {
    const auto products = static_cast<double>(slice.id.role == Role::Output ? 0 : products_per_row(spec, slice));
    seconds += static_cast<double>(count) *
               (bytes_read(spec, slice, 1) / speed.stream_bytes_per_second + products / speed.products_per_second);
  });
  return 1 / seconds;
}

double predict_token_seconds(const ModelSpec& spec, const Plan& plan, const Survey& survey) {
  return predict(spec, plan, survey, 1, 1);
}

double predict_prompt_seconds(const ModelSpec& spec, const Plan& plan, const Survey& survey, size_t tokens) {
  const size_t chunks = prompt_chunks(spec, plan, tokens);
  return predict(spec, plan, survey, ceil_div(tokens, chunks), chunks);
}

size_t prompt_chunks(const ModelSpec& spec, const Plan& plan, size_t tokens) {
  // Half a step's activations stay in a CPU's cache. Experts and GPUs need more rows to make a pass worth while.
  const bool wants_many_rows = spec.experts > 1 || plan.shards[0].gpu_layers > 0;
  if (plan.has_one_stage()) return ceil_div(tokens, wants_many_rows ? kMostStepRows : kMostStepRows / 2);
  return ceil_div(tokens, std::clamp<size_t>(tokens / (6 * plan.shards.size()), 18, 96));
}

}  // namespace dllama
