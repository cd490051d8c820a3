// One pass through the model: a prompt chunk, one new token, or rows of several sequences.
#pragma once

#include <cstdint>
#include <vector>

#include "common/model/logits.h"
#include "common/model/plan.h"

namespace dllama {

inline constexpr size_t kMostStepRows = 512;
inline constexpr size_t kMostScoredRows = 64;
inline constexpr size_t kMostQueries = 2 * kMostScoredRows;

/// A model that is not causal takes its whole context in one step.
inline size_t most_rows(const ModelSpec& spec) { return spec.is_causal ? kMostStepRows : spec.context; }

struct PageCopy {
  uint32_t from;
  uint32_t to;
};

/// Consecutive rows of one sequence. Ranks keep nothing about a sequence but what its pages hold, so starting at an
/// earlier position rolls it back, and sequences that list the same pages share a prefix.
struct Segment {
  size_t position = 0;
  size_t rows = 0;
  /// How many of the last rows need logits.
  size_t scored_rows = 0;
  /// The KV page for each kPagePositions of the sequence, up to its last row.
  std::vector<uint32_t> pages;
};

/// Without segments, a step only asks more about the logits of the step before.
struct Step {
  std::vector<Segment> segments;
  std::vector<LogitQuery> queries;
  /// Made first, so that a sequence can go on from part of another's page.
  std::vector<PageCopy> page_copies;
  /// Whether the rows come as F32, as they must with an image among them, and not in the embedding's own type.
  bool has_float_rows = false;

  [[nodiscard]] size_t rows() const;
  [[nodiscard]] size_t scored_rows() const;

  /// Throws Error unless the step stays within the limits and the plan's pages.
  void validate(const ModelSpec& spec, const Plan& plan) const;
};

/// One rank's answer to a step.
struct Reply {
  /// Equal on all ranks of a stage.
  uint64_t residual_hash = 0;
  double compute_seconds = 0;
  /// One for each query, from ranks that hold vocabulary rows.
  std::vector<LogitSummary> summaries;
};

}  // namespace dllama
