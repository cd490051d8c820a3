#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "root/cluster/cluster.h"

namespace dllama {

struct PerplexitySettings {
  /// Tokens in each window. What is left after the last whole window is dropped.
  size_t window = 512;
  /// Whether a window's first half is scored too, though it has little context.
  bool scores_whole_window = false;
  /// Replaces each window's first token.
  std::optional<Token> begin_token;
};

struct Perplexity {
  size_t windows = 0;
  size_t scored_tokens = 0;
  double negative_log_likelihood = 0;

  [[nodiscard]] double value() const { return std::exp(negative_log_likelihood / static_cast<double>(scored_tokens)); }
};

/// `on_window` is called with the result so far.
Perplexity measure_perplexity(Cluster& cluster, std::span<const Token> tokens, const PerplexitySettings& settings,
                              FunctionRef<void(const Perplexity&)> on_window);

}  // namespace dllama
