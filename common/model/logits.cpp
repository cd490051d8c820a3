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
  std::ranges::inplace_merge(top, others, is_better);
  top.resize(std::min(top.size(), query.top_count));

  if (other.drawn_score > drawn_score) {
    drawn = other.drawn;
    drawn_score = other.drawn_score;
  }
  watched_logit = std::max(watched_logit, other.watched_logit);
}

double gumbel_noise(uint64_t key) { return -std::log(-std::log1p(-to_unit_interval(key))); }

LogitSummary LogitScanner::scan(const LogitQuery& query) {
  LogitSummary summary;
  if (query.token_limit <= tokens_.begin) return summary;
  const size_t count = std::min(tokens_.end, query.token_limit) - tokens_.begin;
  edit_and_find_maxima(query, count);
  for (const float maximum : maxima_) {
    if (!(maximum < INFINITY)) throw Error("the model's logits are not finite; its weights may be damaged");
    summary.maximum = std::max(summary.maximum, maximum);
  }
  if (summary.maximum == kNoLogit) return summary;

  choose_best_blocks(query.top_count);
  const size_t best_blocks = blocks_.size();
  const size_t watched = query.watched_token - tokens_.begin;
  blocks_.push_back(query.temperature > 0 ? draw_block(query, summary) : 0);
  blocks_.push_back(watched < count ? watched / kBlock : 0);
  logits_.resize(blocks_.size() * kBlock);
  table_.fetch(query.row, blocks_, logits_.data());

  summary.top = best_tokens(best_blocks, query.top_count);
  if (summary.drawn_score > kNoLogit) summary.drawn = draw_token(best_blocks, query);
  if (watched < count) summary.watched_logit = logits_[(best_blocks + 1) * kBlock + watched % kBlock];
  return summary;
}

void LogitScanner::edit_and_find_maxima(const LogitQuery& query, size_t count) {
  biases_.clear();
  for (const LogitBias& bias : query.biases) {
    if (bias.token - tokens_.begin < count)
      biases_.push_back({static_cast<Token>(bias.token - tokens_.begin), bias.value});
  }
  maxima_.resize(ceil_div(count, kBlock));
  std::span<const uint32_t> allowed = query.allowed;
  if (!allowed.empty()) allowed = allowed.subspan(tokens_.begin / kBlock, maxima_.size());
  table_.edit_and_find_maxima(query.row, {count, biases_, allowed}, maxima_);
}

/// The best tokens lie in as many of the blocks with the best maxima. Leaves those as a heap with the worst on top.
void LogitScanner::choose_best_blocks(size_t count) {
  const auto better = [this](uint32_t a, uint32_t b) { return is_better({a, maxima_[a]}, {b, maxima_[b]}); };
  blocks_.clear();
  float bar = kNoLogit;
  for (uint32_t block = 0; block < maxima_.size() && count > 0; ++block) {
    if (maxima_[block] <= bar) continue;
    if (blocks_.size() == count) {
      std::ranges::pop_heap(blocks_, better);
      blocks_.pop_back();
    }
    blocks_.push_back(block);
    std::ranges::push_heap(blocks_, better);
    if (blocks_.size() == count) bar = maxima_[blocks_[0]];
  }
}

Candidate LogitScanner::fetched(size_t index) const {
  return {static_cast<Token>(tokens_.begin + blocks_[index / kBlock] * kBlock + index % kBlock), logits_[index]};
}

std::vector<Candidate> LogitScanner::best_tokens(size_t blocks, size_t count) const {
  const float bar = blocks == count && count > 0 ? maxima_[blocks_[0]] : std::numeric_limits<float>::lowest();
  std::vector<Candidate> best;
  for (size_t index = 0; index < blocks * kBlock; ++index) {
    if (logits_[index] >= bar) best.push_back(fetched(index));
  }
  std::ranges::sort(best, is_better);
  best.resize(std::min(best.size(), count));
  return best;
}

/// A block is drawn by its mass, and then a token within it. Noise is keyed by the place in the whole vocabulary, so
/// the result does not depend on where that is cut.
uint32_t LogitScanner::draw_block(const LogitQuery& query, LogitSummary& summary) {
  masses_.resize(maxima_.size());
  table_.find_masses(query.row, summary.maximum, 1.0F / query.temperature, query.floor, masses_);
  const uint64_t keys = derive_key(query.random_key, 0);
  uint32_t best_block = 0;
  double best_score = 0;  // mass times exp(noise)
  for (uint32_t block = 0; block < masses_.size(); ++block) {
    const double mass = masses_[block];
    const uint64_t key = derive_key(keys, tokens_.begin / kBlock + block);
    summary.mass += mass;
    // exp(noise) is below 1 / uniform, which rules out nearly every block without a logarithm.
    if (mass <= best_score * to_unit_interval(key)) continue;
    if (const double score = mass * std::exp(gumbel_noise(key)); score > best_score) {
      best_score = score;
      best_block = block;
    }
  }
  if (best_score > 0) summary.drawn_score = std::log(best_score) + double{summary.maximum} / query.temperature;
  return best_block;
}

Candidate LogitScanner::draw_token(size_t place, const LogitQuery& query) const {
  const uint64_t keys = derive_key(query.random_key, 1);
  Candidate best;
  double best_score = kNoLogit;
  for (size_t index = place * kBlock; index < (place + 1) * kBlock; ++index) {
    const Candidate candidate = fetched(index);
    const double score = double{candidate.logit} / query.temperature + gumbel_noise(derive_key(keys, candidate.token));
    if (candidate.logit > query.floor && score > best_score) {
      best_score = score;
      best = candidate;
    }
  }
  return best;
}

}  // namespace dllama
