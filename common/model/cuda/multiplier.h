#pragma once

#include "common/model/cuda/blas.h"

namespace dllama::gpu {

/// Which GPU, and whether cuBLAS works on it.
struct Card {
  int index;
  bool has_blas;
};

/// Runs products: those of many rows through cuBLAS, and the rest with the plain kernels.
class Multiplier {
 public:
  /// No matrix has more rows or more columns than `largest`.
  Multiplier(Stream& stream, bool with_blas, size_t most_rows, Shape largest);

  void multiply(const Product& product) const;

 private:
  /// For matrices that end together, and input that has been rounded.
  void multiply_in_parts(const Product& whole) const;

  const Stream& stream_;
  std::unique_ptr<Blas> blas_;
  Shape largest_;
  Half* weights_ = nullptr;
  Half* input_ = nullptr;
  float* factors_ = nullptr;
  /// [matrix][row][output]
  float* sums_ = nullptr;
};

}  // namespace dllama::gpu
