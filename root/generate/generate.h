#pragma once

#include <span>
#include <vector>

#include "root/cluster/cluster.h"
#include "root/generate/sampler.h"

namespace dllama {

/// What a token, or a whole prompt, cost the root.
struct Cost {
  /// Wall time, with sampling.
  double seconds = 0;
  Traffic traffic;

  [[nodiscard]] double inference_seconds() const { return seconds - traffic.seconds; }
};

struct Generation {
  size_t prompt_tokens = 0;
  std::vector<Token> tokens;
  /// Yields the first token.
  Cost prompt;
  /// One for each token after the first.
  std::vector<Cost> steps;
  /// By rank, over those steps.
  std::vector<double> compute_seconds;

  [[nodiscard]] double prompt_tokens_per_second() const { return static_cast<double>(prompt_tokens) / prompt.seconds; }
  /// These are zero if there are no steps.
  [[nodiscard]] Cost average_step() const;
  [[nodiscard]] double tokens_per_second() const { return steps.empty() ? 0 : 1 / average_step().seconds; }
};

/// Continues the prompt for as long as `on_token` returns true. It is called after each token, outside the timing.
Generation generate(Cluster& cluster, std::span<const Token> prompt, const Sampler& sampler,
                    FunctionRef<bool(const Generation&)> on_token);

}  // namespace dllama
