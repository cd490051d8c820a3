#pragma once

#include <vector>

#include "common/model/cpu/products.h"
#include "common/model/linear.h"

namespace dllama {

class CpuLinear : public Linear {
 public:
  CpuLinear(const Weights& weights, Cpu cpu);

  void apply(std::span<const float> input, std::span<float> output) override;

 private:
  Cpu cpu_;
  Shape shape_;
  std::vector<float> bias_;
  Pages memory_;
  PackedMatrix matrix_;
};

}  // namespace dllama
