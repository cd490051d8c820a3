#pragma once

#include "common/model/cuda/multiplier.h"
#include "common/model/linear.h"

namespace dllama::gpu {

class CudaLinear : public Linear {
 public:
  CudaLinear(Card card, const Weights& weights);

  void apply(std::span<const float> input, std::span<float> output) override;

 private:
  Stream stream_;
  Multiplier multiplier_;
  Product product_{};
};

}  // namespace dllama::gpu
