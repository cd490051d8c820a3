#include "common/model/local_node.h"

#include <algorithm>

#include "common/model/cpu/cpu_device.h"
#include "common/model/cpu/cpu_linear.h"
#include "common/system/error.h"
#include "common/system/machine.h"
#include "kernels/cpu/dispatch.h"

namespace dllama {
namespace {

const KernelSet& choose_kernels(std::string_view name) {
  for (const KernelSet* set : usable_kernel_sets()) {
    if (name == "auto" || name == set->name) return *set;
  }
  throw UsageError("--kernels: this CPU cannot run '{}'; it can run {}", name, usable_kernel_names());
}

}  // namespace

std::string NodeInfo::summary() const {
  return fmt::format("{}, {} kernels, {} thread{} ({})", device, kernels, threads, threads == 1 ? "" : "s", features);
}

LocalNode::LocalNode(const NodeOptions& options)
    : kernels_(choose_kernels(options.kernels)),
      max_memory_(options.max_memory),
      pool_(options.threads > 0 ? options.threads : usable_cores()) {}

NodeInfo LocalNode::info() const {
  return {.device = "cpu",
          .kernels = kernels_.name,
          .features = cpu_features(),
          .threads = pool_.size(),
          .free_memory = std::min(free_memory(), max_memory_),
          .machine = machine_id(),
          .cpu_quota = cpu_quota().value_or(0)};
}

std::unique_ptr<Device> LocalNode::make_device(const ModelSpec& spec, const Shard& part, const Plan& plan) {
  return std::make_unique<CpuDevice>(spec, part, plan, Cpu{kernels_, pool_});
}

std::unique_ptr<Linear> LocalNode::make_linear(const Linear::Weights& weights) {
  return std::make_unique<CpuLinear>(weights, Cpu{kernels_, pool_});
}

std::string usable_kernel_names() {
  std::string names;
  for (const KernelSet* set : usable_kernel_sets()) names.append(names.empty() ? "" : ", ").append(set->name);
  return names;
}

}  // namespace dllama
