#pragma once

#include <span>

#include "common/model/tensors.h"
#include "kernels/stored_rows.h"

namespace dllama {

/// A matrix and its bias on a device, for the few products that lie outside a model's layers.
class Linear {
 public:
  /// Rows and columns are multiples of kBlock. The bias may be empty.
  struct Weights {
    WeightType type;
    Shape shape;
    StoredRows rows;
    std::span<const float> bias;
  };

  virtual ~Linear() = default;

  /// `input` is [row][the matrix's columns], and `output` [row][the matrix's rows].
  virtual void apply(std::span<const float> input, std::span<float> output) = 0;
};

}  // namespace dllama
