#pragma once

#include "common/model/cuda/stream.h"
#include "common/model/tensors.h"

struct cublasContext;

namespace dllama::gpu {

/// cuBLAS on one stream. The library is opened at run time, so that the program starts without it.
class Blas {
 public:
  /// Throws Error if the library is absent or does not start.
  explicit Blas(const Stream& stream);

  /// sums[row][output] = input[row] · weights[output], on tensor cores and summed in F32.
  void multiply(const Half* weights, Shape shape, const Half* input, size_t rows, float* sums) const;

 private:
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace dllama::gpu
