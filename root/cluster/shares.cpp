#include "root/cluster/shares.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "common/model/footprint.h"
#include "common/model/rank.h"
#include "common/system/function_ref.h"

namespace dllama {
namespace {

constexpr double kImpossible = std::numeric_limits<double>::infinity();

/// A rank's cost for a range of units. It must not fall as the range grows at either end.
using Cost = FunctionRef<double(size_t rank, Range units)>;

/// Each rank in turn takes all that it can within `limit`, leaving `least` units for each later one.
std::optional<std::vector<Range>> fill(size_t units, size_t ranks, size_t least, Cost cost, double limit) {
  std::vector<Range> ranges;
  size_t begin = 0;
  for (size_t rank = 0; rank < ranks; ++rank) {
    Range ends{begin + least, units - (ranks - 1 - rank) * least + 1};
    if (cost(rank, {begin, ends.begin}) > limit) return std::nullopt;
    while (ends.size() > 1) {
      const size_t middle = ends.begin + ends.size() / 2;
      (cost(rank, {begin, middle}) <= limit ? ends.begin : ends.end) = middle;
    }
    ranges.push_back({begin, ends.begin});
    begin = ends.begin;
  }
  return begin == units ? std::optional(ranges) : std::nullopt;
}

/// Consecutive ranges with the lowest possible highest cost.
std::optional<std::vector<Range>> balance(size_t units, size_t ranks, size_t least, Cost cost) {
  std::optional<std::vector<Range>> best = fill(units, ranks, least, cost, std::numeric_limits<double>::max());
  for (double too_low = 0; best;) {
    double highest = 0;
    for (size_t rank = 0; rank < ranks; ++rank) highest = std::max(highest, cost(rank, (*best)[rank]));
    if (highest - too_low <= highest * 1e-5) break;
    const double limit = (too_low + highest) / 2;
    if (auto better = fill(units, ranks, least, cost, limit)) {
      best = std::move(better);
    } else {
      too_low = limit;
    }
  }
  return best;
}

/// A rank's time for a unit of work in each of the shard's layers, together.
double slowness(const Claim& claim, const Shard& shard) {
  return static_cast<double>(shard.layers.size() - shard.gpu_layers) / claim.weight +
         static_cast<double>(shard.gpu_layers) / claim.gpu_weight;
}

bool fits(const ModelSpec& spec, size_t kv_pages, const Claim& claim, const Shard& shard) {
  return claim.memory == UINT64_MAX || memory_needed(spec, shard, kv_pages) <= claim.memory;
}

/// The fraction of every layer that each rank gets through in the same time: first on its GPU until that is full, then
/// on its CPU until its memory is.
std::vector<double> fractions_within_memory(const ModelSpec& spec, size_t kv_pages, std::span<const Claim> claims) {
  const auto room_in = [&](auto need, size_t gpu_layers) {
    Shard whole = whole_model(spec);
    whole.gpu_layers = gpu_layers;
    const auto fixed = static_cast<double>(need(spec, {.layers = whole.layers, .gpu_layers = gpu_layers}, kv_pages));
    const double shared = static_cast<double>(need(spec, whole, kv_pages)) - fixed;
    return [=](uint64_t memory) { return std::max(0.0, (static_cast<double>(memory) - fixed) / shared); };
  };
  const auto cpu_room = room_in(memory_needed, 0);
  const auto gpu_room = room_in(gpu_memory_needed, spec.layers);
  std::vector<double> fractions(claims.size());
  double too_short = 1e-30;
  double enough = 1e30;
  while (enough > too_short * (1 + 1e-9)) {
    const double time = std::sqrt(too_short * enough);
    for (size_t rank = 0; rank < claims.size(); ++rank) {
      const Claim& claim = claims[rank];
      const double on_gpu = std::min(gpu_room(claim.gpu_memory), time * claim.gpu_weight);
      const double on_cpu = std::min(cpu_room(claim.memory), (time - on_gpu / claim.gpu_weight) * claim.weight);
      fractions[rank] = std::max(1e-15, on_gpu + on_cpu);
    }
    (std::reduce(fractions.begin(), fractions.end()) < 1 ? too_short : enough) = time;
  }
  return fractions;
}

}  // namespace

Shard whole_model(const ModelSpec& spec) {
  return {{0, spec.layers}, {0, spec.heads}, {0, spec.hidden}, {0, spec.vocabulary}};
}

std::optional<std::vector<Shard>> share_tensors(const ModelSpec& spec, size_t kv_pages, std::span<const Claim> claims) {
  const std::vector<double> fractions = fractions_within_memory(spec, kv_pages, claims);
  std::vector<Shard> shards(claims.size(), {{0, spec.layers}});

  const auto place = [&](Range Shard::* member, size_t total, size_t unit, size_t least, auto time_of) {
    const auto with = [&](size_t rank, Range units) {
      Shard shard = shards[rank];
      shard.*member = {std::min(units.begin * unit, total), std::min(units.end * unit, total)};
      return filling_gpu(spec, shard, kv_pages, claims[rank].gpu_memory);
    };
    const auto ranges = balance(ceil_div(total, unit), claims.size(), least, [&](size_t rank, Range units) {
      const Shard shard = with(rank, units);
      return fits(spec, kv_pages, claims[rank], shard) ? time_of(rank, shard) : kImpossible;
    });
    for (size_t rank = 0; ranges && rank < claims.size(); ++rank) shards[rank] = with(rank, (*ranges)[rank]);
    return ranges.has_value();
  };
  // The coarsest cut comes first. The finest comes last and goes by speed alone, so it takes up whatever memory is
  // left.
  const bool placed =
      place(&Shard::heads, spec.heads, 1, 0,
            [&](size_t rank, const Shard& shard) {
              return static_cast<double>(shard.heads.size() + shard.kv_heads(spec).size()) / fractions[rank];
            }) &&
      place(&Shard::vocabulary, spec.vocabulary, kBlock, 0,
            [&](size_t rank, const Shard& shard) {
              return static_cast<double>(shard.vocabulary.size()) / fractions[rank];
            }) &&
      place(&Shard::hidden, spec.hidden, kBlock, spec.hidden / kBlock >= claims.size() ? 1 : 0,
            [&](size_t rank, const Shard& shard) {
              return static_cast<double>(shard.hidden.size()) * slowness(claims[rank], shard);
            });
  return placed ? std::optional(shards) : std::nullopt;
}

std::optional<std::vector<Shard>> share_layers(const ModelSpec& spec, size_t kv_pages, std::span<const Claim> claims) {
  const auto shard_of = [&](size_t rank, Range layers) {
    Shard shard = whole_model(spec);
    shard.layers = layers;
    if (rank + 1 < claims.size()) shard.vocabulary = {};
    return filling_gpu(spec, shard, kv_pages, claims[rank].gpu_memory);
  };
  const auto ranges = balance(spec.layers, claims.size(), 1, [&](size_t rank, Range layers) {
    const Shard shard = shard_of(rank, layers);
    return fits(spec, kv_pages, claims[rank], shard) ? slowness(claims[rank], shard) : kImpossible;
  });
  if (!ranges) return std::nullopt;
  std::vector<Shard> shards;
  shards.reserve(claims.size());
  for (size_t rank = 0; rank < claims.size(); ++rank) shards.push_back(shard_of(rank, (*ranges)[rank]));
  return shards;
}

}  // namespace dllama
