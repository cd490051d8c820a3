// What this process may use of the machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "common/system/files.h"

namespace dllama {

/// The tightest limits of a process's control group and of those above it.
struct GroupLimits {
  std::optional<double> cpus;
  std::optional<uint64_t> free_memory;
};

/// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup, of either version.
GroupLimits read_group_limits(const Path& membership, const Path& mount);

/// In CPUs.
std::optional<double> cpu_quota();

/// The physical cores in the affinity mask, capped by the CPU quota.
size_t usable_cores();

/// Bytes that can be allocated without swapping.
uint64_t free_memory();

/// Equal for processes that share a running system, and so its memory bandwidth.
std::string machine_id();

}  // namespace dllama
