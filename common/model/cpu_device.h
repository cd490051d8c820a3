#pragma once

#include <span>
#include <vector>

#include "common/model/attention.h"
#include "common/model/batch.h"
#include "common/model/shard_weights.h"
#include "common/system/thread_pool.h"

namespace dllama {

/// The arithmetic of one shard on the CPU. It knows nothing of other ranks.
///
/// An RMS norm's division is applied to the products that follow it rather than to their input. That is what lets work
/// start on the residual's early columns before the late ones are known.
class CpuDevice {
 public:
  CpuDevice(const ModelSpec& spec, const Plan& plan, size_t rank, const KernelSet& kernels, ThreadPool& pool);

  ShardWeights& weights() { return weights_; }

  /// For a batch of one row: does what the half-layer that starts with `norm` can do with the early columns alone.
  void start_early(TensorId norm, const Batch& batch);

  /// The halves of a layer, up to their last matrix. In the model's last layer, attention drops the rows that are not
  /// scored once they are in the cache.
  void attention(size_t layer, Batch& batch);
  void feed_forward(size_t layer, const Batch& batch);

  /// Applies that last matrix, and returns this shard's part of what is to be added to those columns of the residual,
  /// valid until the next call. A batch of several rows must take all columns.
  std::span<const float> project(TensorId matrix, Range columns);

  /// Computes this shard's logits for `rows` rows of the final residual.
  void score(const float* residual, size_t rows);
  /// Padded to whole blocks.
  std::span<float> logits(size_t row) { return {&logits_[row * logit_stride_], logit_stride_}; }

  /// Pulls the `turn`th bit of the weights that follow `norm` into the cache. False once no more is worth pulling.
  [[nodiscard]] bool prefetch(TensorId norm, size_t turn) const;

 private:
  /// Rows of activations, as floats and, if a quantised matrix will read them, as Q80.
  struct Activations {
    Buffer<float> floats;
    Buffer<ActivationBlock> blocks;
    size_t width;
    size_t rows = 0;
    /// For each row, what its products are to be multiplied by; empty for 1.
    std::vector<float> factors;

    explicit Activations(size_t columns)
        : floats(kMostStepRows * columns), blocks(kMostStepRows * columns / kBlock), width(columns) {}
  };

  void for_each_row(size_t rows, FunctionRef<void(size_t row)> body);
  void quantize_row(Activations& activations, size_t row, Range columns) const;
  Range parts_left();
  void normalize(TensorId norm, const float* residual, size_t rows, Range parts);
  void multiply_panels(const PackedMatrix& matrix, Range panels, Range parts, const Activations& input, float* output,
                       size_t stride) const;
  void multiply(const PackedMatrix& matrix, Range panels, const Activations& input, float* output, size_t stride);
  void project_queries_keys_values(size_t layer, const Batch& batch, Range parts);
  void project_gates(size_t layer, const Batch& batch, Range parts);
  void drop_unscored_rows(Batch& batch) const;

  const ModelSpec& spec_;
  bool has_early_columns_;
  const KernelSet& kernels_;
  ThreadPool& pool_;
  ShardWeights weights_;
  Attention attention_;
  Activations normed_;
  Activations attended_;
  Activations gated_;
  bool started_early_ = false;
  /// For each row, the sum of squares over the parts so far.
  std::vector<float> squares_;
  Buffer<float> projections_;
  /// A task's gate and up products: by panel for one row, and by thread for more.
  Buffer<float> gate_scratch_;
  Buffer<float> partial_;
  size_t logit_stride_;
  Buffer<float> logits_;
};

}  // namespace dllama
