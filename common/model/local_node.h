#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/model/device.h"
#include "common/model/linear.h"
#include "common/system/thread_pool.h"
#include "kernels/cpu/kernel_set.h"

namespace dllama {

class Gpu;

/// Auto takes a GPU if there is one that works.
enum class DeviceChoice : uint8_t { Auto, Cpu, Cuda };

struct NodeOptions {
  /// A kernel set's name, or "auto" for the fastest.
  std::string kernels = "auto";
  /// 0 for one on each usable core.
  size_t threads = 0;
  uint64_t max_memory = UINT64_MAX;
  DeviceChoice device = DeviceChoice::Auto;
  /// Naming a GPU makes it a must, as DeviceChoice::Cuda does. -1 names none.
  std::optional<int> gpu_index;
  uint64_t max_gpu_memory = UINT64_MAX;
};

/// What a node tells the root about itself.
struct NodeInfo {
  /// "cuda" with a GPU, and otherwise "cpu".
  std::string device;
  std::string kernels;
  std::string features;
  size_t threads = 0;
  uint64_t free_memory = 0;
  bool has_cache = false;
  std::string machine;
  /// In CPUs; 0 if there is none.
  double cpu_quota = 0;
  /// Gpu::description(), or empty.
  std::string gpu;
  uint64_t free_gpu_memory = 0;

  /// Such as "cpu, avx2 kernels, 4 threads (sse2 avx ...)".
  [[nodiscard]] std::string summary() const;
  /// Says which of the node's devices run that shard.
  [[nodiscard]] std::string summary(const Shard& shard) const;
};

/// This process's means of computing.
class LocalNode {
 public:
  /// Throws UsageError if this CPU cannot run the kernels, and Error if a GPU that is a must cannot be used.
  explicit LocalNode(const NodeOptions& options);
  ~LocalNode();

  [[nodiscard]] const KernelSet& kernels() const { return kernels_; }
  ThreadPool& pool() { return pool_; }
  /// One that has passed its check.
  [[nodiscard]] bool has_gpu() const { return gpu_ != nullptr; }
  /// Throws Error if there is none.
  [[nodiscard]] const Gpu& gpu() const;
  /// With the memory that is free at this moment.
  [[nodiscard]] NodeInfo info() const;

  /// For Shard::on_cpu() or Shard::on_gpu(). The spec must outlive it.
  std::unique_ptr<Device> make_device(const ModelSpec& spec, const Shard& part, const Plan& plan);
  /// On the node's fastest device.
  std::unique_ptr<Linear> make_linear(const Linear::Weights& weights);

 private:
  void start_gpu(const NodeOptions& options);

  const KernelSet& kernels_;
  uint64_t max_memory_;
  uint64_t max_gpu_memory_;
  ThreadPool pool_;
  std::unique_ptr<Gpu> gpu_;
};

/// The names of the kernel sets that this CPU can run, fastest first.
std::string usable_kernel_names();

}  // namespace dllama
