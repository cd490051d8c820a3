#include <algorithm>
#include <numeric>
#include <vector>

#include "cublas_v2.h"
#include "cuda_fp16.h"

using emulation::machine;
using emulation::require;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

/// A matrix that is stored by columns.
std::vector<float> widened(const void* matrix, size_t rows, size_t columns, size_t stride) {
  std::vector<float> values(rows * columns);
  for (size_t column = 0; column < columns; ++column) {
    const __half* first = static_cast<const __half*>(matrix) + column * stride;
    std::transform(first, first + rows, &values[column * rows], __half2float);
  }
  return values;
}

bool holds_matrix(const void* matrix, size_t rows, size_t columns, size_t stride, size_t value_size) {
  return rows > 0 && columns > 0 && stride >= rows &&
         emulation::is_on_gpu(matrix, ((columns - 1) * stride + rows) * value_size);
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  if (!machine.has_blas) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_form, cublasOperation_t b_form, int m, int n,
                            int k, const void* alpha, const void* a, cudaDataType a_type, int a_stride, const void* b,
                            cudaDataType b_type, int b_stride, const void* beta, void* c, cudaDataType c_type,
                            int c_stride, cublasComputeType_t /*compute_type*/, cublasGemmAlgo_t /*algorithm*/) {
  require(a_form == CUBLAS_OP_T && b_form == CUBLAS_OP_N && a_type == CUDA_R_16F && b_type == CUDA_R_16F &&
              c_type == CUDA_R_32F && *static_cast<const float*>(beta) == 0,
          "only one kind of product is emulated");
  require(
      holds_matrix(a, k, m, a_stride, 2) && holds_matrix(b, k, n, b_stride, 2) && holds_matrix(c, m, n, c_stride, 4),
      "a product's matrices lie in the GPU's memory");
  const float factor = *static_cast<const float*>(alpha) * (machine.fault == emulation::Fault::WrongBlas ? 0.5F : 1);
  emulation::enqueue(handle->stream, [=] {
    ++machine.blas_products;
    const std::vector<float> left = widened(a, k, m, a_stride);
    const std::vector<float> right = widened(b, k, n, b_stride);
    for (ptrdiff_t j = 0; j < n; ++j) {
      for (ptrdiff_t i = 0; i < m; ++i) {
        static_cast<float*>(c)[j * c_stride + i] =
            factor * std::transform_reduce(&left[i * k], &left[i * k] + k, &right[j * k], 0.0F);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
