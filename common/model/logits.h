// What the root may ask about logits that are spread over ranks. Answers are small, and merge exactly.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "common/model/spec.h"

namespace dllama {

inline constexpr float kNoLogit = -std::numeric_limits<float>::infinity();

struct Candidate {
  Token token = 0;
  float logit = kNoLogit;

  bool operator==(const Candidate&) const = default;
};

/// The lower token wins a tie.
inline bool is_better(const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

struct LogitQuery {
  /// Counts the scored rows of the latest step.
  size_t row = 0;
  /// At zero there is neither mass nor draw.
  float temperature = 0;
  /// Only logits above this count towards the mass and the draw.
  float floor = kNoLogit;
  size_t top_count = 1;
  /// Tokens from here on are padding, and are left out of everything.
  size_t token_limit = 0;
  Token watched_token = 0;
  uint64_t random_key = 0;
};

struct LogitSummary {
  float maximum = kNoLogit;
  /// The sum of exp((logit - maximum) / temperature).
  double mass = 0;
  /// The best tokens, best first.
  std::vector<Candidate> top;
  /// One token, drawn in proportion to its mass. Among slices, the draw with the highest score is the whole's.
  Candidate drawn;
  double drawn_score = kNoLogit;
  float watched_logit = kNoLogit;

  /// Takes in another slice's answer to the same query.
  void merge(const LogitSummary& other, const LogitQuery& query);
};

/// Gumbel noise: of several choices, that with the largest log-mass plus noise is a fair draw.
double gumbel_noise(uint64_t key);

/// Answers queries about one slice of the vocabulary.
class LogitScanner {
 public:
  explicit LogitScanner(const KernelSet& kernels) : kernels_(kernels) {}

  /// `logits` is padded to whole blocks, and its entries past the query's token limit are overwritten.
  /// Throws Error if a logit is not finite.
  LogitSummary scan(std::span<float> logits, Token first_token, const LogitQuery& query);

 private:
  [[nodiscard]] std::vector<Candidate> best_tokens(std::span<const float> logits, Token first_token,
                                                   size_t count) const;
  void draw(std::span<const float> logits, Token first_token, const LogitQuery& query, LogitSummary& summary);

  const KernelSet& kernels_;
  std::vector<float> block_maxima_;
  std::vector<float> block_masses_;
};

}  // namespace dllama
