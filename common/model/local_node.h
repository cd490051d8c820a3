#pragma once

#include <cstdint>
#include <string>

#include <memory>
#include "common/model/device.h"
#include "common/model/linear.h"
#include "common/system/thread_pool.h"
#include "kernels/cpu/kernel_set.h"

namespace dllama {

struct NodeOptions {
  /// A kernel set's name, or "auto" for the fastest.
  std::string kernels = "auto";
  /// 0 for one on each usable core.
  size_t threads = 0;
  uint64_t max_memory = UINT64_MAX;
};

/// What a node tells the root about itself.
struct NodeInfo {
  std::string device;
  std::string kernels;
  std::string features;
  size_t threads = 0;
  uint64_t free_memory = 0;
  bool has_cache = false;
  std::string machine;
  /// In CPUs; 0 if there is none.
  double cpu_quota = 0;

  /// Such as "cpu, avx2 kernels, 4 threads (sse2 avx ...)".
  [[nodiscard]] std::string summary() const;
};

/// This process's means of computing.
class LocalNode {
 public:
  /// Throws UsageError if this CPU cannot run the kernels.
  explicit LocalNode(const NodeOptions& options);

  [[nodiscard]] const KernelSet& kernels() const { return kernels_; }
  ThreadPool& pool() { return pool_; }
  [[nodiscard]] NodeInfo info() const;

  /// For Shard::on_cpu() or Shard::on_gpu(). The spec must outlive it.
  std::unique_ptr<Device> make_device(const ModelSpec& spec, const Shard& part, const Plan& plan);
  /// On the node's fastest device.
  std::unique_ptr<Linear> make_linear(const Linear::Weights& weights);

 private:
  const KernelSet& kernels_;
  uint64_t max_memory_;
  ThreadPool pool_;
};

/// The names of the kernel sets that this CPU can run, fastest first.
std::string usable_kernel_names();

}  // namespace dllama
