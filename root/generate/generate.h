#pragma once

#include <span>
#include <vector>

#include "root/cluster/supervisor.h"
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
  /// Each rank's average for a step, since the model was last loaded.
  std::vector<double> compute_seconds;

  [[nodiscard]] double prompt_tokens_per_second() const { return static_cast<double>(prompt_tokens) / prompt.seconds; }
  /// These are zero if there are no steps.
  [[nodiscard]] Cost average_step() const;
  [[nodiscard]] double tokens_per_second() const { return steps.empty() ? 0 : 1 / average_step().seconds; }
};

/// Continues the prompt for as long as `goes_on` says so, which is asked after each token and outside the timing.
/// `generation` is always up to date, so it keeps the tokens so far if this throws.
void generate(Supervisor& supervisor, std::span<const Token> prompt, const Sampler& sampler, Generation& generation,
              FunctionRef<bool()> goes_on);

}  // namespace dllama
