#include "common/model/local_node.h"

#include <algorithm>

#include "common/model/cpu/cpu_device.h"
#include "common/model/cpu/cpu_linear.h"
#include "common/model/gpu_check.h"
#include "common/system/machine.h"
#include "common/system/report.h"
#include "kernels/cpu/dispatch.h"

namespace dllama {
namespace {

const KernelSet& choose_kernels(std::string_view name) {
  for (const KernelSet* set : usable_kernel_sets()) {
    if (name == "auto" || name == set->name) return *set;
  }
  throw UsageError("--kernels: this CPU cannot run '{}'; it can run {}", name, usable_kernel_names());
}

std::string describe_cpu(const NodeInfo& node) {
  return fmt::format("cpu, {} kernels, {} thread{} ({})", node.kernels, node.threads, node.threads == 1 ? "" : "s",
                     node.features);
}

}  // namespace

std::string NodeInfo::summary() const {
  return gpu.empty() ? describe_cpu(*this) : fmt::format("{}, {}, and {}", device, gpu, describe_cpu(*this));
}

std::string NodeInfo::summary(const Shard& shard) const {
  if (gpu.empty()) return summary();
  if (shard.gpu_layers == shard.layers.size()) return fmt::format("{}, {}", device, gpu);
  if (shard.gpu_layers == 0) {
    return fmt::format("{}, since no layer fits in the {} free on {}", describe_cpu(*this),
                       format_bytes(free_gpu_memory), gpu);
  }
  return fmt::format("{}, {}, for {} of {} layers, and {}", device, gpu, shard.gpu_layers, shard.layers.size(),
                     describe_cpu(*this));
}

LocalNode::LocalNode(const NodeOptions& options)
    : kernels_(choose_kernels(options.kernels)),
      max_memory_(options.max_memory),
      max_gpu_memory_(options.max_gpu_memory),
      pool_(options.threads > 0 ? options.threads : usable_cores()) {
  const bool wants_none = options.device == DeviceChoice::Cpu || options.gpu_index == -1;
  if (wants_none && (options.device == DeviceChoice::Cuda || options.gpu_index.value_or(-1) >= 0)) {
    throw UsageError("--device and --gpu-index disagree on whether to use a GPU");
  }
  if (!wants_none) start_gpu(options);
}

LocalNode::~LocalNode() = default;

void LocalNode::start_gpu(const NodeOptions& options) {
  try {
    gpu_ = open_gpu(options.gpu_index.value_or(0));
    check_against_cpu(*gpu_, *this);
  } catch (const Error& failure) {
    const std::string name = gpu_ ? gpu_->description() : "a GPU";
    gpu_.reset();
    if (options.device == DeviceChoice::Cuda || options.gpu_index)
      throw Error("cannot use {}: {}", name, failure.what());
    if (dynamic_cast<const NoGpu*>(&failure) == nullptr)
      notice("Using the CPU instead of {}: {}", name, failure.what());
  }
}

const Gpu& LocalNode::gpu() const {
  if (!gpu_) throw Error("the plan puts layers on a GPU, and this node has none");
  return *gpu_;
}

NodeInfo LocalNode::info() const {
  NodeInfo node{.device = gpu_ ? "cuda" : "cpu",
                .kernels = kernels_.name,
                .features = cpu_features(),
                .threads = pool_.size(),
                .free_memory = std::min(free_memory(), max_memory_),
                .machine = machine_id(),
                .cpu_quota = cpu_quota().value_or(0)};
  if (!gpu_) return node;
  node.gpu = gpu_->description();
  node.free_gpu_memory = std::min(gpu_->free_memory(), max_gpu_memory_);
  if (gpu_->uses_main_memory()) {
    node.free_gpu_memory = std::min(node.free_gpu_memory, node.free_memory / 8 * 7);
    node.free_memory -= node.free_gpu_memory;
  }
  return node;
}

std::unique_ptr<Device> LocalNode::make_device(const ModelSpec& spec, const Shard& part, const Plan& plan) {
  if (part.gpu_layers == 0) return std::make_unique<CpuDevice>(spec, part, plan, Cpu{kernels_, pool_});
  const auto ranks = std::count_if(plan.shards.begin(), plan.shards.end(),
                                   [&](const Shard& shard) { return shard.layers.contains(part.layers.begin); });
  return gpu().make_device(spec, part, plan.kv_pages, ranks == 1);
}

std::unique_ptr<Linear> LocalNode::make_linear(const Linear::Weights& weights) {
  return gpu_ ? gpu_->make_linear(weights) : std::make_unique<CpuLinear>(weights, Cpu{kernels_, pool_});
}

std::string usable_kernel_names() {
  std::string names;
  for (const KernelSet* set : usable_kernel_sets()) names.append(names.empty() ? "" : ", ").append(set->name);
  return names;
}

}  // namespace dllama
