// Takes the place of this folder's other files in a build without CUDA.
#include "common/model/gpu.h"

namespace dllama {

std::unique_ptr<Gpu> open_gpu(size_t /*index*/) { throw NoGpu("this dllama was built without CUDA"); }

}  // namespace dllama
