#include "common/system/machine.h"

#include <hwloc.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

#include "common/system/error.h"

namespace dllama {
namespace {

/// The number after `key` in a file of words, or its first word. Nothing for a missing file or for "max".
std::optional<double> read_number(const Path& file, std::string_view key = {}) {
  std::ifstream words(file);
  for (std::string word; !key.empty() && words >> word && word != key;) {
  }
  double number = 0;
  return words >> number ? std::optional(number) : std::nullopt;
}

std::optional<double> group_quota(const Path& group) {
  double quota = read_number(group / "cpu.cfs_quota_us").value_or(0);
  double period = read_number(group / "cpu.cfs_period_us").value_or(0);
  std::ifstream(group / "cpu.max") >> quota >> period;
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

std::optional<uint64_t> memory_left(const Path& group) {
  const auto left = [&](const char* limit_file, const char* used_key) -> std::optional<uint64_t> {
    const std::optional<double> limit = read_number(group / limit_file);
    if (!limit) return std::nullopt;
    return static_cast<uint64_t>(std::max(0.0, *limit - read_number(group / "memory.stat", used_key).value_or(0)));
  };
  const std::optional<uint64_t> unified = left("memory.max", "anon");
  return unified ? unified : left("memory.limit_in_bytes", "total_rss");
}

template <class T>
void tighten(std::optional<T>& limit, std::optional<T> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

GroupLimits own_limits() { return read_group_limits("/proc/self/cgroup", "/sys/fs/cgroup"); }

size_t physical_cores_in_mask() {
  hwloc_topology_t topology = nullptr;
  int cores = 0;
  if (hwloc_topology_init(&topology) == 0) {
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    if (hwloc_topology_load(topology) == 0 && hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_PROCESS) == 0) {
      hwloc_obj_t core = nullptr;
      while ((core = hwloc_get_next_obj_covering_cpuset_by_type(topology, mask, HWLOC_OBJ_CORE, core)) != nullptr) {
        ++cores;
      }
    }
    hwloc_bitmap_free(mask);
    hwloc_topology_destroy(topology);
  }
  return cores > 0 ? static_cast<size_t>(cores) : std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

GroupLimits read_group_limits(const Path& membership, const Path& mount) {
  GroupLimits limits;
  std::ifstream lines(membership);
  for (std::string id, controllers, name;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, name);) {
    for (Path group = Path(name).relative_path();; group = group.parent_path()) {
      tighten(limits.cpus, group_quota(mount / controllers / group));
      tighten(limits.free_memory, memory_left(mount / controllers / group));
      if (group.empty()) break;
    }
  }
  return limits;
}

std::optional<double> cpu_quota() { return own_limits().cpus; }

size_t usable_cores() {
  const size_t cores = physical_cores_in_mask();
  const std::optional<double> quota = cpu_quota();
  return quota ? std::clamp<size_t>(std::lround(*quota), 1, cores) : cores;
}

uint64_t free_memory() {
  const std::optional<double> kilobytes = read_number("/proc/meminfo", "MemAvailable:");
  if (!kilobytes) throw Error("cannot read the free memory from /proc/meminfo");
  return std::min(static_cast<uint64_t>(*kilobytes) * 1024, own_limits().free_memory.value_or(UINT64_MAX));
}

std::string machine_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

}  // namespace dllama
