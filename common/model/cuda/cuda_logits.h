#pragma once

#include "common/model/cuda/stream.h"
#include "common/model/logits.h"

namespace dllama::gpu {

/// The logits stay on the GPU; only a number for each block, and the blocks that are asked for, reach the host.
class CudaLogits : public LogitTable {
 public:
  CudaLogits(Stream& stream, size_t rows, size_t tokens);

  [[nodiscard]] Rows rows() const { return {stride_, values_}; }

  void edit_and_find_maxima(size_t row, const LogitEdits& edits, std::span<float> maxima) override;
  void find_masses(size_t row, float maximum, float factor, float floor, std::span<float> masses) override;
  void fetch(size_t row, std::span<const uint32_t> blocks, float* logits) override;

 private:
  const Stream& stream_;
  size_t stride_;
  float* values_;
  TokenBias* biases_;
  /// A word for each block: a mask, or a list of blocks.
  uint32_t* words_;
  /// A row's worth.
  float* results_;
};

}  // namespace dllama::gpu
