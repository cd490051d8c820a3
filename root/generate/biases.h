#pragma once

#include <vector>

#include "root/generate/sampler.h"

namespace dllama {

/// What is added to a sequence's logits: the biases that were asked for, less the penalties for its tokens so far.
class Biases {
 public:
  explicit Biases(const SamplerSettings& settings);

  void count(Token generated);
  /// In the order of the tokens.
  [[nodiscard]] const std::vector<LogitBias>& list() const { return list_; }

 private:
  float presence_penalty_;
  float frequency_penalty_;
  std::vector<LogitBias> list_;
  /// Sorted.
  std::vector<Token> seen_;
};

}  // namespace dllama
