// What is asked of the scheduler, and what it answers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/net/mesh.h"
#include "root/generate/constraint.h"
#include "root/generate/prompt.h"
#include "root/generate/sampler.h"

namespace dllama {

/// What a token, or a whole prompt, cost the root.
struct Cost {
  /// Wall time, with sampling.
  double seconds = 0;
  Traffic traffic;

  [[nodiscard]] double inference_seconds() const { return seconds - traffic.seconds; }

  Cost& operator+=(const Cost& more) {
    seconds += more.seconds;
    traffic = {traffic.sent_bytes + more.traffic.sent_bytes, traffic.received_bytes + more.traffic.received_bytes,
               traffic.seconds + more.traffic.seconds};
    return *this;
  }

  Cost operator/(size_t count) const {
    const auto divisor = static_cast<double>(count);
    return {seconds / divisor, {traffic.sent_bytes / count, traffic.received_bytes / count, traffic.seconds / divisor}};
  }
};

struct Generated {
  Token token;
  /// If they were asked for: log-probabilities after penalties and masks and before the temperature. `best` has them in
  /// place of logits.
  float logprob = 0;
  std::vector<Candidate> best;
  /// The first token's is the whole prompt's. Tokens that share a step share its cost evenly.
  Cost cost;
};

struct Ending {
  enum class Reason : uint8_t { EndToken, Listener, MostTokens, FullContext, Cancelled, Failed };

  Reason reason;
  std::string error;
  /// Of the prompt, those that were in the KV cache already.
  size_t cached_tokens = 0;
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;
};

/// Its functions are called on the scheduler's thread, and must not throw.
struct Request {
  /// From one token up to the context.
  Prompt prompt;
  SamplerSettings sampler;
  size_t most_tokens = SIZE_MAX;
  bool ignores_end_tokens = false;
  /// How many of the best tokens to give with each token's own log-probability.
  std::optional<size_t> logprobs;
  std::shared_ptr<Constraint> constraint;

  /// Gets every token, an end token too, and returns whether to go on.
  std::function<bool(const Generated&)> on_token;
  /// If given, it is asked before every step.
  std::function<bool()> is_cancelled;
  /// Called once, last.
  std::function<void(const Ending&)> on_end;
};

}  // namespace dllama
