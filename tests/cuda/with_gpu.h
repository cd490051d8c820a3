#pragma once

#include "common/model/gpu.h"
#include "root/cluster/shares.h"
#include "tests/support/reference_model.h"
#include "tests/support/test_cluster.h"

namespace dllama {

/// What Q80 activations cost a small model, and what an F16 cache and cuBLAS's F16 inputs do.
inline constexpr double kQuantisedError = 0.03;
inline constexpr double kFloatError = 3e-3;

inline const NodeOptions kGpuNode{.threads = 2, .device = DeviceChoice::Cuda};

/// A test that needs a GPU, whether real or emulated.
class WithGpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      open_gpu(0);
    } catch (const NoGpu& failure) {
      GTEST_SKIP() << "No GPU: " << failure.what();
    }
  }

  /// Checked once for all the tests of a process.
  static LocalNode& node() {
    static auto* const shared = new LocalNode(kGpuNode);  // never destroyed, since the runtime may be gone by then
    return *shared;
  }
};

inline Plan plan_on_gpu(const ModelSpec& spec, size_t gpu_layers = SIZE_MAX, size_t kv_pages = 8) {
  Shard shard = whole_model(spec);
  shard.gpu_layers = std::min(gpu_layers, spec.layers);
  return {{shard}, kv_pages};
}

/// A model on a node that the test keeps, and on any workers.
class LoadedModel {
 public:
  LoadedModel(LocalNode& node, const Model& model, const Plan& plan, const std::vector<Address>& workers = {})
      : nodes_(node, workers), cluster_(nodes_, model, plan) {}

  /// The logits of the step's scored rows, one after another.
  std::vector<float> run(Step step, std::span<const Token> tokens) {
    const size_t vocabulary = cluster_.spec().vocabulary;
    for (size_t row = 0; row < step.scored_rows(); ++row) {
      step.queries.push_back({.row = row, .top_count = vocabulary, .token_limit = vocabulary});
    }
    cluster_.submit(step, {{tokens.begin(), tokens.end()}});
    return logits_of(cluster_.collect());
  }

  /// Every position's logits, from steps of those sizes.
  std::vector<float> logits(std::span<const Token> tokens, const std::vector<size_t>& steps) {
    std::vector<float> all;
    size_t position = 0;
    for (const size_t rows : steps) {
      const std::vector<float> more = run({{segment(position, rows, rows)}}, tokens.subspan(position, rows));
      all.insert(all.end(), more.begin(), more.end());
      position += rows;
    }
    return all;
  }

  /// With pages that count down from the last.
  [[nodiscard]] Segment segment(size_t position, size_t rows, size_t scored_rows) const {
    Segment made{position, rows, scored_rows};
    while (made.pages.size() * kPagePositions < position + rows) {
      made.pages.push_back(cluster_.plan().kv_pages - 1 - made.pages.size());
    }
    return made;
  }

  Cluster* operator->() { return &cluster_; }

 private:
  Nodes nodes_;
  Cluster cluster_;
};

}  // namespace dllama
