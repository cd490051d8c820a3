#pragma once

#include <vector>

#include "common/model/cpu/attention.h"
#include "common/model/cpu/cpu_logits.h"
#include "common/model/cpu/feed_forward.h"
#include "common/model/device.h"

namespace dllama {

/// An RMS norm's division is applied to the products that follow it rather than to their input. That is what lets work
/// start on the residual's early columns before the late ones are known.
class CpuDevice : public Device {
 public:
  CpuDevice(const ModelSpec& spec, const Shard& shard, const Plan& plan, Cpu cpu);

  void load(const Slice& piece, const StoredRows& rows) override;
  void copy_page(PageCopy copy) override { attention_.copy_page(copy); }
  void run(const Pass& pass, bool returns_residual, FunctionRef<void()> layers) override;
  void start_early(TensorId norm, const Batch& batch) override;
  void remember(size_t layer, const Batch& batch) override;
  void keep_rows(const Batch& kept) override;
  void attend(size_t layer, const Batch& batch) override;
  void feed_forward(size_t layer, const Batch& batch) override;
  std::span<const float> project(TensorId matrix, const Batch& batch, Range columns) override;
  void add(TensorId matrix, const Batch& batch, Range columns, std::span<const float> total) override;
  void project_and_add(TensorId matrix, const Batch& batch) override;
  void score() override;
  LogitTable& logits() override { return logits_; }
  [[nodiscard]] bool prefetch(TensorId norm, size_t turn) const override;

 private:
  [[nodiscard]] float* residual_of(const Batch& batch, size_t row) const {
    return &pass_->residual[(batch.first_row + row) * spec_.width];
  }
  Range parts_left();
  /// Returns all the rows up to the batch's, which start at `first_row`.
  InputRows normalize(TensorId norm, const Batch& batch, Range parts, size_t first_row = 0);
  void project_queries_keys_values(size_t layer, const Batch& batch, Range parts);

  const ModelSpec& spec_;
  bool has_early_columns_;
  Cpu cpu_;
  Pages memory_;
  ShardWeights weights_;
  Attention attention_;
  FeedForward feed_forward_;
  CpuLogits logits_;
  Activations normed_;
  Activations attended_;
  /// For each row: the sum of squares over the parts so far, and the division that follows from it.
  std::vector<float> squares_;
  std::vector<float> factors_;
  Buffer<float> projections_;
  Buffer<float> partial_;
  const Pass* pass_ = nullptr;
  bool started_early_ = false;
};

}  // namespace dllama
