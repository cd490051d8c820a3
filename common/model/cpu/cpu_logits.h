#pragma once

#include "common/model/logits.h"
#include "common/system/memory.h"
#include "kernels/cpu/kernel_set.h"

namespace dllama {

class CpuLogits : public LogitTable {
 public:
  CpuLogits(const KernelSet& kernels, size_t rows, size_t tokens)
      : kernels_(kernels), stride_(round_up(tokens, kBlock)), values_(rows * stride_) {}

  [[nodiscard]] size_t stride() const { return stride_; }
  [[nodiscard]] float* row(size_t index) const { return &values_[index * stride_]; }

  void edit_and_find_maxima(size_t index, const LogitEdits& edits, std::span<float> maxima) override;
  void find_masses(size_t index, float maximum, float factor, float floor, std::span<float> masses) override;
  void fetch(size_t index, std::span<const uint32_t> blocks, float* logits) override;

 private:
  const KernelSet& kernels_;
  size_t stride_;
  Buffer<float> values_;
};

}  // namespace dllama
