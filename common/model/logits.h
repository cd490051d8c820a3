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

struct LogitBias {
  Token token;
  float value;
};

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
  /// These two change the row for good, so only the first query about it has them. No token is biased twice.
  std::vector<LogitBias> biases;
  /// Unless empty, a bit for each token up to the limit.
  std::vector<uint32_t> allowed;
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

/// Tokens count from the start of a slice.
struct LogitEdits {
  /// The rest of the last block is padding.
  size_t count;
  std::span<const LogitBias> biases;
  /// Unless empty, a word for each block.
  std::span<const uint32_t> allowed;
};

/// A slice's logits for some rows, wherever they lie. They are read in blocks of kBlock tokens, mostly as summaries.
class LogitTable {
 public:
  virtual ~LogitTable() = default;

  /// Padding and tokens that are not allowed become kNoLogit.
  virtual void edit_and_find_maxima(size_t row, const LogitEdits& edits, std::span<float> maxima) = 0;
  /// For each block, the sum of exp((logit - maximum) * factor) over the logits above `floor`.
  virtual void find_masses(size_t row, float maximum, float factor, float floor, std::span<float> masses) = 0;
  virtual void fetch(size_t row, std::span<const uint32_t> blocks, float* logits) = 0;
};

/// Answers queries about one slice of the vocabulary.
class LogitScanner {
 public:
  LogitScanner(LogitTable& table, Range tokens) : table_(table), tokens_(tokens) {}

  /// Throws Error if a logit is not a number.
  LogitSummary scan(const LogitQuery& query);

 private:
  void edit_and_find_maxima(const LogitQuery& query, size_t count);
  void choose_best_blocks(size_t count);
  uint32_t draw_block(const LogitQuery& query, LogitSummary& summary);
  [[nodiscard]] Candidate fetched(size_t index) const;
  [[nodiscard]] std::vector<Candidate> best_tokens(size_t blocks, size_t count) const;
  [[nodiscard]] Candidate draw_token(size_t place, const LogitQuery& query) const;

  LogitTable& table_;
  Range tokens_;
  std::vector<LogitBias> biases_;
  std::vector<float> maxima_;
  std::vector<float> masses_;
  /// The blocks of interest, and their logits.
  std::vector<uint32_t> blocks_;
  std::vector<float> logits_;
};

}  // namespace dllama
