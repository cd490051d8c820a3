#include "common/model/logits.h"

#include <algorithm>
#include <cmath>

#include "common/system/error.h"
#include "common/system/random.h"

namespace dllama {

void LogitSummary::merge(const LogitSummary& other, const LogitQuery& query) {
  const float new_maximum = std::max(maximum, other.maximum);
  const auto rescaled = [&](const LogitSummary& part) {
    return part.mass > 0 ? part.mass * std::exp((double{part.maximum} - new_maximum) / query.temperature) : 0.0;
  };
  mass = rescaled(*this) + rescaled(other);
  maximum = new_maximum;

  const auto others = top.insert(top.end(), other.top.begin(), other.top.end());
  std::inplace_merge(top.begin(), others, top.end(), is_better);
  top.resize(std::min(top.size(), query.top_count));

  if (other.drawn_score > drawn_score) {
    drawn = other.drawn;
    drawn_score = other.drawn_score;
  }
  watched_logit = std::max(watched_logit, other.watched_logit);
}

double gumbel_noise(uint64_t key) { return -std::log(-std::log1p(-to_unit_interval(key))); }

LogitSummary LogitScanner::scan(std::span<float> logits, Token first_token, const LogitQuery& query) {
  LogitSummary summary;
  if (query.token_limit <= first_token || logits.empty()) return summary;
  const size_t count = std::min(logits.size(), query.token_limit - first_token);
  logits = logits.first(round_up(count, kBlock));
  std::fill(logits.begin() + static_cast<ptrdiff_t>(count), logits.end(), kNoLogit);

  block_maxima_.resize(logits.size() / kBlock);
  kernels_.block_maxima(logits.data(), logits.size(), block_maxima_.data());
  for (const float maximum : block_maxima_) {
    if (!std::isfinite(maximum)) throw Error("the model's logits are not finite; its weights may be damaged");
    summary.maximum = std::max(summary.maximum, maximum);
  }
  summary.top = best_tokens(logits.first(count), first_token, query.top_count);
  if (query.watched_token - first_token < count) summary.watched_logit = logits[query.watched_token - first_token];
  if (query.temperature > 0) draw(logits, first_token, query, summary);
  return summary;
}

std::vector<Candidate> LogitScanner::best_tokens(std::span<const float> logits, Token first_token, size_t count) const {
  std::vector<Candidate> heap;  // the worst on top
  for (size_t block = 0; block < block_maxima_.size() && count > 0; ++block) {
    if (heap.size() == count && block_maxima_[block] <= heap.front().logit) continue;
    for (size_t i = block * kBlock; i < std::min((block + 1) * kBlock, logits.size()); ++i) {
      if (std::isnan(logits[i]) || (heap.size() == count && logits[i] <= heap.front().logit)) continue;
      heap.push_back({static_cast<Token>(first_token + i), logits[i]});
      std::push_heap(heap.begin(), heap.end(), is_better);
      if (heap.size() <= count) continue;
      std::pop_heap(heap.begin(), heap.end(), is_better);
      heap.pop_back();
    }
  }
  std::sort_heap(heap.begin(), heap.end(), is_better);
  return heap;
}

/// Draws a block by its mass, then a token within it. Noise is keyed by the place in the whole vocabulary, so the
/// result does not depend on where that is cut.
void LogitScanner::draw(std::span<const float> logits, Token first_token, const LogitQuery& query,
                        LogitSummary& summary) {
  block_masses_.resize(block_maxima_.size());
  kernels_.block_masses(logits.data(), logits.size(), summary.maximum, 1.0F / query.temperature, query.floor,
                        block_masses_.data());
  const uint64_t block_keys = derive_key(query.random_key, 0);
  size_t best_block = 0;
  double best_score = 0;  // mass times exp(noise)
  for (size_t block = 0; block < block_masses_.size(); ++block) {
    const double mass = block_masses_[block];
    const uint64_t key = derive_key(block_keys, first_token / kBlock + block);
    summary.mass += mass;
    // exp(noise) is below 1 / uniform, which rules out nearly every block without a logarithm.
    if (mass <= best_score * to_unit_interval(key)) continue;
    if (const double score = mass * std::exp(gumbel_noise(key)); score > best_score) {
      best_score = score;
      best_block = block;
    }
  }
  if (best_score == 0) return;
  summary.drawn_score = std::log(best_score) + double{summary.maximum} / query.temperature;

  const uint64_t token_keys = derive_key(query.random_key, 1);
  best_score = kNoLogit;
  for (size_t i = best_block * kBlock; i < (best_block + 1) * kBlock; ++i) {
    const double score = double{logits[i]} / query.temperature + gumbel_noise(derive_key(token_keys, first_token + i));
    if (logits[i] > query.floor && score > best_score) {
      best_score = score;
      summary.drawn = {static_cast<Token>(first_token + i), logits[i]};
    }
  }
}

}  // namespace dllama
