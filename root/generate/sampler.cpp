#include "root/generate/sampler.h"

#include <algorithm>
#include <cmath>

#include "common/system/error.h"
#include "common/system/random.h"

namespace dllama {
namespace {

/// Enough of the best tokens to settle most draws without a second question.
constexpr size_t kKnownTokens = 32;
/// Below this, only ties with the best token could be drawn.
constexpr float kLowestTemperature = 1e-6F;

}  // namespace

Sampler::Sampler(const SamplerSettings& settings, size_t token_limit) : settings_(settings), token_limit_(token_limit) {
  if (settings_.temperature < kLowestTemperature) settings_.temperature = 0;
  if (settings_.top_k >= token_limit) settings_.top_k = 0;
  if (settings_.top_p <= 0) settings_.top_p = 1;
}

LogitQuery Sampler::first_query(size_t row, size_t position) const {
  LogitQuery query{
      .row = row, .token_limit = token_limit_, .random_key = derive_key(derive_key(settings_.seed, 0), position)};
  if (is_greedy()) return query;
  query.temperature = settings_.top_k > 0 ? 0 : settings_.temperature;
  query.top_count = settings_.top_k > 0 ? settings_.top_k : kKnownTokens;
  return query;
}

std::variant<Candidate, LogitQuery> Sampler::pick(const LogitQuery& first,
                                                  std::span<const LogitSummary> answers) const {
  const LogitSummary& answer = answers[0];
  if (answer.top.empty() || !std::isfinite(answer.mass)) {
    throw Error("the model's logits are not finite; its weights may be damaged");
  }
  if (is_greedy()) return answer.top[0];
  double top_mass = 0;
  for (const Candidate& candidate : answer.top) top_mass += mass_of(candidate.logit, answer.maximum);
  const double nucleus = settings_.top_p * (settings_.top_k > 0 ? top_mass : answer.mass);
  const bool knows_all = settings_.top_k > 0 || (settings_.top_p < 1 && top_mass >= nucleus) ||
                         mass_of(answer.top.back().logit, answer.maximum) < settings_.min_p;
  if (knows_all) return draw_from_top(answer, nucleus, first.random_key);
  return draw_by_rejection(first, answers);
}

std::variant<Candidate, LogitQuery> Sampler::draw_by_rejection(const LogitQuery& first,
                                                               std::span<const LogitSummary> answers) const {
  const LogitSummary& answer = answers[0];
  LogitQuery query{.row = first.row,
                   .temperature = first.temperature,
                   .top_count = 0,
                   .token_limit = token_limit_,
                   .random_key = first.random_key};
  size_t asked = 0;
  // Null if the ranks have not been asked this yet.
  const auto draw_above = [&](float floor) {
    query.floor = floor;
    query.random_key = derive_key(query.random_key, 2);
    return ++asked < answers.size() ? &answers[asked] : nullptr;
  };
  const float least_logit = answer.maximum + settings_.temperature * std::log(settings_.min_p);
  Candidate drawn = answer.drawn;
  if (drawn.logit < least_logit) {
    const LogitSummary* likely = draw_above(std::nextafter(least_logit, kNoLogit));
    if (likely == nullptr) return query;
    drawn = likely->drawn;
  }
  const double nucleus = settings_.top_p * answer.mass;
  while (settings_.top_p < 1) {
    // A token is in the nucleus if the tokens that are better than it do not fill it.
    const std::optional<double> known = mass_above(drawn.logit, answer);
    if (known && *known < nucleus) break;
    const LogitSummary* better = draw_above(drawn.logit);
    if (better == nullptr) return query;
    if ((!known && better->mass < nucleus) || !(better->drawn.logit > drawn.logit)) break;
    drawn = better->drawn;
  }
  return drawn;
}

double Sampler::mass_of(float logit, float maximum) const {
  return std::exp((double{logit} - maximum) / settings_.temperature);
}

std::optional<double> Sampler::mass_above(float logit, const LogitSummary& answer) const {
  if (logit < answer.top.back().logit) return std::nullopt;
  double mass = 0;
  for (const Candidate& candidate : answer.top)
    mass += candidate.logit > logit ? mass_of(candidate.logit, answer.maximum) : 0;
  return mass;
}

Candidate Sampler::draw_from_top(const LogitSummary& answer, double nucleus, uint64_t key) const {
  Candidate best = answer.top[0];
  double best_score = kNoLogit;
  double mass_before = 0;
  for (const Candidate& candidate : answer.top) {
    const double mass = mass_of(candidate.logit, answer.maximum);
    if (mass_before >= nucleus || mass < settings_.min_p) break;
    mass_before += mass;
    if (const double score = std::log(mass) + gumbel_noise(derive_key(key, candidate.token)); score > best_score) {
      best_score = score;
      best = candidate;
    }
  }
  return best;
}

}  // namespace dllama
