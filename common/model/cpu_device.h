#pragma once

#include <span>
#include <vector>

#include "common/model/attention.h"
#include "common/model/batch.h"
#include "common/model/shard_weights.h"
#include "common/system/thread_pool.h"

namespace dllama {

/// The arithmetic of one shard on the CPU. It knows nothing of other ranks.
class CpuDevice {
 public:
  CpuDevice(const ModelSpec& spec, const Shard& shard, size_t kv_pages, const KernelSet& kernels, ThreadPool& pool);

  ShardWeights& weights() { return weights_; }

  /// The halves of a layer. Each returns this shard's part of what is to be added to the batch's residual, valid until
  /// the next call. In the model's last layer, attention drops the rows that are not scored once they are in the cache.
  std::span<const float> attention(size_t layer, Batch& batch);
  std::span<const float> feed_forward(size_t layer, const Batch& batch);

  /// Computes this shard's logits for `rows` rows of the final residual.
  void score(const float* residual, size_t rows);
  /// Padded to whole blocks.
  std::span<float> logits(size_t row) { return {&logits_[row * logit_stride_], logit_stride_}; }

  /// Pulls the `turn`th bit of a matrix into the cache. False once no more is worth pulling.
  [[nodiscard]] bool prefetch(TensorId id, size_t turn) const;

 private:
  /// Rows of activations, as floats and, if a quantised matrix will read them, as Q80.
  struct Activations {
    Buffer<float> floats;
    Buffer<ActivationBlock> blocks;
    size_t width;
    size_t rows = 0;

    explicit Activations(size_t columns)
        : floats(kMostStepRows * columns), blocks(kMostStepRows * columns / kBlock), width(columns) {}
  };

  void for_each_row(size_t rows, FunctionRef<void(size_t row)> body);
  void quantize_row(Activations& activations, size_t row) const;
  void normalize(TensorId norm, const float* residual, size_t rows);
  void multiply_panels(const PackedMatrix& matrix, Range panels, const Activations& input, float* output,
                       size_t stride) const;
  /// Writes the matrices' products side by side.
  void multiply(std::initializer_list<TensorId> ids, const Activations& input, float* output, size_t stride);
  std::span<const float> project_to_residual(TensorId id, const Activations& input);
  void drop_unscored_rows(Batch& batch) const;

  const ModelSpec& spec_;
  const KernelSet& kernels_;
  ThreadPool& pool_;
  ShardWeights weights_;
  Attention attention_;
  Activations normed_;
  Activations attended_;
  Activations gated_;
  Buffer<float> projections_;
  /// For each thread, its task's gate and up products.
  Buffer<float> gate_scratch_;
  Buffer<float> partial_;
  size_t logit_stride_;
  Buffer<float> logits_;
};

}  // namespace dllama
