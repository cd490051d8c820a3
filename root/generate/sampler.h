#pragma once

#include <map>
#include <optional>
#include <variant>

#include "common/model/logits.h"

namespace dllama {

/// Applied in the order biases and penalties, temperature, top-k, top-p, min-p.
struct SamplerSettings {
  /// 0 is greedy.
  float temperature = 0.8F;
  /// 0 keeps all.
  size_t top_k = 0;
  /// 0 and 1 keep all.
  float top_p = 0.9F;
  float min_p = 0;
  uint64_t seed = 0;
  /// Taken off the logits of the tokens that have been generated: once, and for each time.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<Token, float> biases;
};

/// Draws tokens exactly from logits that it never sees in full. A draw depends only on the logits, the settings and
/// the position, and not on how the vocabulary is split.
///
/// The ranks send their best few tokens, which as a rule hold all that can be drawn. For when they do not, the ranks
/// draw a token themselves, and it stands unless top-p or min-p rules it out; then they draw again among better tokens.
/// That rejection keeps the distribution, and sorts nothing.
class Sampler {
 public:
  Sampler(const SamplerSettings& settings, size_t token_limit);

  /// What to ask, along with the step, about the row that yields the token at `position`.
  [[nodiscard]] LogitQuery first_query(size_t row, size_t position) const;
  /// The token, or else what to ask next. `answers` are those to the first query and to all that this has asked since.
  [[nodiscard]] std::variant<Candidate, LogitQuery> pick(const LogitQuery& first,
                                                         std::span<const LogitSummary> answers) const;

 private:
  [[nodiscard]] bool is_greedy() const { return settings_.temperature == 0 || settings_.top_k == 1; }
  [[nodiscard]] double mass_of(float logit, float maximum) const;
  [[nodiscard]] Candidate draw_from_top(const LogitSummary& answer, double nucleus, uint64_t key) const;
  [[nodiscard]] std::variant<Candidate, LogitQuery> draw_by_rejection(const LogitQuery& first,
                                                                      std::span<const LogitSummary> answers) const;
  [[nodiscard]] std::optional<double> mass_above(float logit, const LogitSummary& answer) const;

  SamplerSettings settings_;
  size_t token_limit_;
};

}  // namespace dllama
