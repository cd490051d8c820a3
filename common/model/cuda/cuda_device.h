#pragma once

#include <map>

#include "common/model/cuda/cuda_attention.h"
#include "common/model/cuda/cuda_logits.h"
#include "common/model/cuda/multiplier.h"
#include "common/model/device.h"
#include "common/system/memory.h"

namespace dllama::gpu {

/// The calls between the start and the end of `run` only put work on a stream, except for `project`, which waits.
class CudaDevice : public Device {
 public:
  CudaDevice(Card card, const ModelSpec& spec, const Shard& shard, size_t kv_pages, bool is_alone);

  void load(const Slice& piece, const StoredRows& rows) override;
  void copy_page(PageCopy copy) override { attention_.copy_page(copy); }
  void run(const Pass& pass, bool returns_residual, FunctionRef<void()> layers) override;
  void remember(size_t layer, const Batch& batch) override;
  void keep_rows(const Batch& kept) override;
  void attend(size_t layer, const Batch& batch) override;
  void feed_forward(size_t layer, const Batch& batch) override;
  std::span<const float> project(TensorId matrix, const Batch& batch, Range columns) override;
  void add(TensorId matrix, const Batch& batch, Range columns, std::span<const float> total) override;
  void project_and_add(TensorId matrix, const Batch& batch) override;
  void score() override;
  LogitTable& logits() override { return logits_; }

 private:
  [[nodiscard]] float* residual_of(const Batch& batch) const { return residual_ + batch.first_row * spec_.width; }
  [[nodiscard]] Matrix matrix_of(TensorId id) const;
  [[nodiscard]] bool is_routed(TensorId matrix) const { return matrix.role == Role::Down && spec_.experts > 1; }
  void normalize(TensorId norm, const Batch& batch, size_t first_row = 0);
  /// Applies a half-layer's last matrix, for those columns of the residual.
  void contract(TensorId matrix, size_t rows, Range columns, Ending ending, float* output);
  void add_update(TensorId matrix, const Batch& batch, Range columns);

  const ModelSpec& spec_;
  Shard shard_;
  Stream stream_;
  ShardWeights weights_;
  Multiplier multiplier_;
  CudaAttention attention_;
  CudaLogits logits_;
  float* residual_;
  /// What is on its way from a last matrix, or to the residual.
  float* update_;
  Rows normed_;
  Rows attended_;
  /// In a mixture, these two have a row for each choice.
  Rows gated_;
  float* expert_outputs_ = nullptr;
  Routes routes_{};
  Buffer<float> partial_;
  const Pass* pass_ = nullptr;
  /// Whether the rank has its stage to itself, so that a pass has no word with the host.
  bool is_alone_;
  /// By the pass's rows and kept rows.
  std::map<std::pair<size_t, size_t>, Graph> graphs_;
};

}  // namespace dllama::gpu
