#include "common/model/cuda/stream.h"

#include "common/system/error.h"
#include "common/system/report.h"

namespace dllama::gpu {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a later check would find it again
  throw Error("the GPU failed to {}: {}", action, cudaGetErrorString(status));
}

Stream::Stream(int gpu) : gpu_(gpu) {
  check(cudaSetDevice(gpu_), "start");
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "make a stream");
}

Stream::~Stream() {
  cudaSetDevice(gpu_);
  cudaStreamSynchronize(stream_);
  for (void* memory : allocations_) cudaFree(memory);
  cudaStreamDestroy(stream_);
  cudaGetLastError();
}

StreamHandle Stream::handle() const {
  check(cudaSetDevice(gpu_), "start");
  return stream_;
}

void* Stream::allocate_bytes(size_t bytes) {
  if (bytes == 0) return nullptr;
  check(cudaSetDevice(gpu_), "start");
  void*& memory = allocations_.emplace_back();
  check(cudaMalloc(&memory, bytes), fmt::format("allocate {}", format_bytes(bytes)).c_str());
  return memory;
}

Rows Stream::allocate_rows(size_t rows, size_t width) {
  return {width, allocate<float>(rows * width), allocate<int8_t>(rows * width),
          allocate<BlockScale>(rows * width / kBlock), nullptr};
}

void Stream::fill(void* target, uint8_t value, size_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(target, value, bytes, handle()), "fill memory");
}

void Stream::copy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) const {
  if (bytes > 0) check(cudaMemcpyAsync(target, source, bytes, kind, handle()), "copy memory");
}

void Stream::download(const float* source, std::span<float> target) const {
  copy(target.data(), source, target.size_bytes(), cudaMemcpyDeviceToHost);
  wait();
}

void Stream::wait() const {
  check(cudaGetLastError(), "launch a kernel");
  check(cudaStreamSynchronize(handle()), "finish its work");
}

Graph Stream::record(FunctionRef<void()> launches) const {
  check(cudaStreamBeginCapture(handle(), cudaStreamCaptureModeThreadLocal), "start a graph");
  cudaGraph_t recorded = nullptr;
  try {
    launches();
    check(cudaGetLastError(), "record a kernel");
  } catch (...) {
    if (cudaStreamEndCapture(stream_, &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream_, &recorded), "record a graph");
  cudaGraphExec_t graph = nullptr;
  const cudaError_t status = cudaGraphInstantiateWithFlags(&graph, recorded, 0);
  cudaGraphDestroy(recorded);
  check(status, "prepare a graph");
  return {graph, cudaGraphExecDestroy};
}

void Stream::replay(const Graph& graph) const { check(cudaGraphLaunch(graph.get(), handle()), "launch a graph"); }

}  // namespace dllama::gpu
