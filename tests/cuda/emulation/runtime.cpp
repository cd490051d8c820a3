// Memory, streams and graphs.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "cuda_runtime.h"
#include "kernels/range.h"

using Work = std::vector<std::function<void()>>;

struct CUgraph_st {
  Work work;
};

struct CUgraphExec_st {
  Work work;
};

struct CUstream_st {
  int gpu;
  Work work;
  CUgraph_st* recording = nullptr;
};

namespace emulation {
namespace {

struct Allocation {
  size_t bytes;
  /// Without the page that follows them.
  char* pages;
  size_t page_bytes;
};

std::recursive_mutex mutex;
std::map<const char*, Allocation> allocations;
thread_local int current_gpu = 0;
thread_local bool is_recording = false;
thread_local cudaError_t last_error = cudaSuccess;

size_t page_size() { return static_cast<size_t>(getpagesize()); }

void protect_all(int access) {
  for (const auto& [start, allocation] : allocations) mprotect(allocation.pages, allocation.page_bytes, access);
}

void forbid_while_recording() {
  require(!is_recording, "a graph holds no wait, allocation or copy to or from the host");
}

}  // namespace

Machine machine;

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "The emulated GPU requires that %s\n", rule);
  std::abort();
}

bool is_on_gpu(const void* start, size_t bytes) {
  const std::lock_guard lock(mutex);
  auto found = allocations.upper_bound(static_cast<const char*>(start));
  if (found == allocations.begin()) return false;
  --found;
  return static_cast<const char*>(start) + bytes <= found->first + found->second.bytes;
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(mutex);
  require(stream != nullptr && stream->gpu == current_gpu, "work goes to a stream of the thread's current GPU");
  (stream->recording != nullptr ? stream->recording->work : stream->work).push_back(std::move(work));
}

}  // namespace emulation

using namespace emulation;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "unknown error";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine.driver_version < CUDART_VERSION) return last_error = cudaErrorInsufficientDriver;
  *count = machine.gpus;
  return *count > 0 ? cudaSuccess : last_error = cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*gpu*/) {
  *properties = {"Emulated GPU", machine.major, 0, 0};
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  require(gpu >= 0 && gpu < machine.gpus, "the current GPU exists");
  current_gpu = gpu;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::lock_guard lock(mutex);
  *total = machine.memory;
  *free = machine.memory - machine.allocated;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  const std::lock_guard lock(mutex);
  forbid_while_recording();
  if (machine.allocated + bytes > machine.memory) return last_error = cudaErrorMemoryAllocation;
  const size_t page_bytes = dllama::round_up(bytes, page_size());
  void* pages = mmap(nullptr, page_bytes + page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "the host has the memory");
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(pages, 0xFF, page_bytes);
  mprotect(pages, page_bytes, PROT_NONE);
  char* start = static_cast<char*>(pages) + page_bytes - dllama::round_up(bytes, sizeof(uint4));
  allocations[start] = {bytes, static_cast<char*>(pages), page_bytes};
  machine.allocated += bytes;
  *memory = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(mutex);
  forbid_while_recording();
  if (memory == nullptr) return cudaSuccess;
  const auto entry = allocations.extract(static_cast<char*>(memory));
  require(!entry.empty(), "what is freed was allocated");
  munmap(entry.mapped().pages, entry.mapped().page_bytes + page_size());
  machine.allocated -= entry.mapped().bytes;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  require(is_on_gpu(target, bytes), "what is filled lies in the GPU's memory");
  enqueue(stream, [=] { std::memset(target, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  require(kind == cudaMemcpyHostToDevice ? !is_on_gpu(source, 1) : is_on_gpu(source, bytes),
          "a copy's source is of its kind");
  require(kind == cudaMemcpyDeviceToHost ? !is_on_gpu(target, 1) : is_on_gpu(target, bytes),
          "a copy's target is of its kind");
  if (kind != cudaMemcpyDeviceToDevice) forbid_while_recording();
  if (kind == cudaMemcpyHostToDevice) {
    const auto* first = static_cast<const char*>(source);
    enqueue(stream, [=, staged = std::vector(first, first + bytes)] { std::memcpy(target, staged.data(), bytes); });
  } else {
    enqueue(stream, [=] { std::memcpy(target, source, bytes); });
  }
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{current_gpu};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  forbid_while_recording();
  protect_all(PROT_READ | PROT_WRITE);
  for (const auto& work : std::exchange(stream->work, {})) work();
  protect_all(PROT_NONE);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  forbid_while_recording();
  is_recording = true;
  stream->recording = new CUgraph_st;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  require(std::exchange(is_recording, false), "a graph that ends has begun");
  *graph = std::exchange(stream->recording, nullptr);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned long long /*flags*/) {
  ++machine.graphs_recorded;
  *ready = new CUgraphExec_st{graph->work};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  ++machine.graphs_launched;
  if (machine.fault == Fault::IdleGraphs) return cudaSuccess;
  for (const auto& work : graph->work) enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}
