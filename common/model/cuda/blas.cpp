#include "common/model/cuda/blas.h"

#include <cublas_v2.h>
#include <dlfcn.h>

#include "common/system/error.h"

namespace dllama::gpu {
namespace {

using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                                cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

class Library {
 public:
  decltype(&cublasCreate_v2) create;
  decltype(&cublasDestroy_v2) destroy;
  decltype(&cublasSetStream_v2) set_stream;
  /// The header overloads this one, so the cast is what checks its type.
  decltype(static_cast<Gemm>(&cublasGemmEx)) gemm;

  /// Looks where the system keeps libraries, and then in the toolkit that the build used.
  Library() {
    const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
    for (const std::string& file : {name, DLLAMA_CUDA_LIBRARIES "/" + name}) {
      if (file_ == nullptr) file_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    if (file_ == nullptr) throw Error("{} was not found", name);
    find(create, "cublasCreate_v2");
    find(destroy, "cublasDestroy_v2");
    find(set_stream, "cublasSetStream_v2");
    find(gemm, "cublasGemmEx");
  }

 private:
  template <class Function>
  void find(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(file_, name));
    if (function == nullptr) throw Error("cuBLAS lacks {}", name);
  }

  void* file_ = nullptr;
};

const Library& library() {
  static const Library opened;
  return opened;
}

void check_blas(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error("cuBLAS failed to {}, with status {}", action, static_cast<int>(status));
}

}  // namespace

Blas::Blas(const Stream& stream) {
  StreamHandle queue = stream.handle();
  cublasHandle_t handle = nullptr;
  check_blas(library().create(&handle), "start");
  handle_ = {handle, library().destroy};
  check_blas(library().set_stream(handle, queue), "take a stream");
}

void Blas::multiply(const Half* weights, Shape shape, const Half* input, size_t rows, float* sums) const {
  const float one = 1;
  const float zero = 0;
  const auto outputs = static_cast<int>(shape.rows);
  const auto columns = static_cast<int>(shape.columns);
  // cuBLAS reads matrices by columns, so to it all three are transposed.
  check_blas(library().gemm(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, outputs, static_cast<int>(rows), columns, &one,
                            weights, CUDA_R_16F, columns, input, CUDA_R_16F, columns, &zero, sums, CUDA_R_32F, outputs,
                            CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
             "multiply");
}

}  // namespace dllama::gpu
