// The CUDA runtime, as far as a device needs it. Every failure is an Error.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <span>
#include <vector>

#include "common/system/function_ref.h"
#include "kernels/cuda/launches.h"

namespace dllama::gpu {

/// `action` completes "the GPU failed to".
void check(cudaError_t status, const char* action);

/// Launches that were recorded once, with their arguments.
using Graph = std::shared_ptr<CUgraphExec_st>;

/// A queue of work on one GPU, and the memory that this work uses.
class Stream {
 public:
  explicit Stream(int gpu);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// For launches. Makes the GPU this thread's current one.
  [[nodiscard]] StreamHandle handle() const;

  /// Uninitialised, and freed with the stream.
  template <class T>
  T* allocate(size_t count) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T)));
  }
  template <class T>
  T* allocate_zeros(size_t count) {
    T* memory = allocate<T>(count);
    fill(memory, 0, count * sizeof(T));
    return memory;
  }
  /// Without factors.
  Rows allocate_rows(size_t rows, size_t width);

  void fill(void* target, uint8_t value, size_t bytes) const;
  /// The source may change as soon as this returns, since the driver stages memory that is not pinned.
  template <class Values, class T>
  void upload(const Values& source, T* target) const {
    static_assert(sizeof(T) == sizeof *source.data());
    copy(target, source.data(), source.size() * sizeof(T), cudaMemcpyHostToDevice);
  }
  /// Waits for all the work so far.
  void download(const float* source, std::span<float> target) const;
  void copy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) const;
  /// Also reports any of this thread's launches that failed.
  void wait() const;

  /// Runs none of the work.
  [[nodiscard]] Graph record(FunctionRef<void()> launches) const;
  void replay(const Graph& graph) const;

 private:
  void* allocate_bytes(size_t bytes);

  int gpu_;
  cudaStream_t stream_ = nullptr;
  std::vector<void*> allocations_;
};

}  // namespace dllama::gpu
