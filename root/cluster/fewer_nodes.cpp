#include "root/cluster/fewer_nodes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "root/cluster/cost_model.h"

namespace dllama {
namespace {

using Ranks = std::vector<size_t>;

double token_seconds(const ModelSpec& spec, const PlanRequest& request, const Survey& survey, const Ranks& ranks) {
  Survey kept;
  for (const size_t rank : ranks) kept.push_back(survey[rank]);
  try {
    return predict_token_seconds(spec, make_plan(spec, request, kept), kept);
  } catch (const Error&) {
    return INFINITY;
  }
}

/// A worker hurts by its link or by its speed. The worst has the highest figure.
using Flaw = double (*)(const SurveyedNode&);
constexpr std::array<Flaw, 3> kFlaws{[](const SurveyedNode& node) { return node.link.delay_seconds; },
                                     [](const SurveyedNode& node) { return -node.link.bytes_per_second; },
                                     [](const SurveyedNode& node) {
                                       return -std::max(node.speed.stream_bytes_per_second,
                                                        node.gpu_speed.stream_bytes_per_second);
                                     }};

}  // namespace

Ranks helpful_ranks(const ModelSpec& spec, const PlanRequest& request, const Survey& survey) {
  constexpr double kLeastGainPerWorker = 1.02;
  std::map<Ranks, double> costs;
  const auto cost = [&](const Ranks& ranks) {
    const auto [entry, is_new] = costs.try_emplace(ranks);
    if (is_new)
      entry->second = token_seconds(spec, request, survey, ranks) * std::pow(kLeastGainPerWorker, ranks.size());
    return entry->second;
  };
  Ranks best(survey.size());
  std::ranges::iota(best, 0);
  for (size_t before = 0; std::exchange(before, best.size()) != best.size();) {
    for (const Flaw flaw : kFlaws) {
      Ranks ranks = best;
      // The worst few go one by one, and the rest by quarters, so that a large cluster is not planned once for each
      // node.
      for (size_t dropped = 0, next_try = 1; ranks.size() > 1;) {
        const auto is_better = [&](size_t a, size_t b) { return flaw(survey[a]) < flaw(survey[b]); };
        std::erase(ranks, size_t{*std::max_element(ranks.rbegin(), ranks.rend() - 1, is_better)});
        if (++dropped < next_try) continue;
        next_try += std::max<size_t>(1, std::min(dropped, ranks.size()) / 4);
        if (cost(ranks) < cost(best)) best = ranks;
      }
    }
  }
  return best;
}

std::optional<std::string> advise_fewer_nodes(const ModelSpec& spec, const PlanRequest& request, const Survey& survey,
                                              const Plan& plan) {
  constexpr double kClearGain = 1.1;
  const PlanRequest automatic{{}, request.context, request.exchange_type};
  const Ranks kept = helpful_ranks(spec, automatic, survey);
  if (kept.size() == survey.size()) return std::nullopt;
  const double seconds = predict_token_seconds(spec, plan, survey);
  const double fewer_seconds = token_seconds(spec, automatic, survey, kept);
  if (fewer_seconds >= seconds / kClearGain) return std::nullopt;
  std::string dropped;
  for (size_t rank = 1; rank < survey.size(); ++rank) {
    if (!std::ranges::binary_search(kept, rank)) dropped += (dropped.empty() ? "" : ", ") + survey[rank].name;
  }
  return fmt::format("Generation would be faster without {}: {:.1f} tokens/s predicted, against {:.1f}", dropped,
                     1 / fewer_seconds, 1 / seconds);
}

}  // namespace dllama
