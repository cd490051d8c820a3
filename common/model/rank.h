#pragma once

#include <array>
#include <span>

#include "common/model/cpu_device.h"
#include "common/model/logits.h"
#include "common/model/step.h"
#include "common/net/exchange.h"
#include "common/system/local_node.h"

namespace dllama {

/// A smaller step stays whole: a second pass over the weights would cost more than the overlap saves.
inline constexpr size_t kFewestRowsToHalve = 24;

/// The forward pass over one shard. The root and every worker run this same code; one machine is a cluster of one.
class Rank {
 public:
  Rank(ModelSpec spec, Plan plan, size_t rank, Mesh& mesh, LocalNode& node);

  /// What a rank needs for its shard: weights, a full KV cache and working memory.
  static uint64_t memory_needed(const ModelSpec& spec, const Shard& shard, size_t kv_pages);

  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  ShardWeights& weights() { return device_.weights(); }

  /// The step must be valid. The root gives each row's embedding as it is stored; the other ranks receive their rows.
  Reply run(const Step& step, std::span<const std::byte> embeddings = {});

 private:
  [[nodiscard]] const Shard& shard() const { return plan_.shards[rank_]; }
  std::span<float> residual_of(const Step& step) { return {residual_.data(), step.rows() * spec_.width}; }
  void take_input(const Step& step, std::span<const std::byte> embeddings);
  void send_rows(std::span<const std::byte> rows, Range ranks);
  void cut_batches(const Step& step);
  void run_layers();
  void exchange_output(const Batch& batch, TensorId matrix, Role next_norm);
  void await_residual(const Batch& batch, TensorId norm);
  void finish(Exchange& exchange, TensorId next_norm);
  void keep_links_moving();
  void score(const Step& step);

  ModelSpec spec_;
  Plan plan_;
  size_t rank_;
  Range stage_;
  Mesh& mesh_;
  ThreadPool& pool_;
  CpuDevice device_;
  Exchange exchange_;
  Exchange early_exchange_;
  LogitScanner scanner_;
  Buffer<float> residual_;
  Buffer<float> turns_;
  /// A large step is cut in two, so that one half is computed while the other's sums are on the wire.
  std::array<Batch, 2> batches_;
  const Batch* exchanging_ = nullptr;
  bool sends_early_ = false;
  Clock::time_point next_pump_;
  size_t scored_rows_ = 0;
};

}  // namespace dllama
