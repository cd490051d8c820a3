// One request from start to end, for the commands that have the cluster to themselves.
#pragma once

#include <vector>

#include "root/generate/scheduler.h"

namespace dllama {

struct Generation {
  size_t prompt_tokens = 0;
  std::vector<Token> tokens;
  /// Yields the first token.
  Cost prompt;
  /// One for each token after the first.
  std::vector<Cost> steps;
  /// Each rank's average for a token, since the model was last loaded.
  std::vector<double> compute_seconds;
  Ending ending{};

  [[nodiscard]] double prompt_tokens_per_second() const {
    return static_cast<double>(prompt_tokens - ending.cached_tokens) / prompt.seconds;
  }
  /// These are zero if there are no steps.
  [[nodiscard]] Cost average_step() const;
  [[nodiscard]] double tokens_per_second() const { return steps.empty() ? 0 : 1 / average_step().seconds; }
};

/// `generation` is up to date whenever the request's `on_token`, if any, is called, which is outside the timing. Throws
/// Error if the request fails, and keeps the tokens so far.
void generate(Scheduler& scheduler, Request request, Generation& generation);

}  // namespace dllama
