#pragma once

#include <vector>

#include "common/model/cpu/routing.h"

namespace dllama {

/// A shard's feed-forward rows, of one network or of every expert of a mixture.
class FeedForward {
 public:
  FeedForward(const ModelSpec& spec, const Shard& shard, size_t most_rows, const ShardWeights& weights, Cpu cpu);

  /// All but the last matrix. A single row may bring its early and late parts in two calls.
  void expand(size_t layer, const InputRows& input, Range parts);
  /// `output` is [row][columns].
  void contract(size_t layer, size_t rows, Range columns, float* output);

 private:
  /// A thread's copy of one expert's rows.
  struct Gathered {
    Activations rows;
    std::vector<float> factors;
    const Routing::Group* group = nullptr;
  };

  InputRows gather(size_t layer, const Routing::Group& group, const InputRows& input, Gathered& target) const;
  void expand_panel(size_t layer, const Routing::Group& group, size_t panel, Range parts, const InputRows& input,
                    float* scratch) const;

  const ModelSpec& spec_;
  const ShardWeights& weights_;
  Cpu cpu_;
  size_t panels_;
  Routing routing_;
  std::vector<Gathered> gathered_;
  /// A task's gate and up products: by thread, or by panel where they must last from the early part to the late one.
  size_t thread_scratch_;
  Buffer<float> scratch_;
  /// By slot.
  Activations gated_;
  Buffer<float> expert_outputs_;
};

}  // namespace dllama
