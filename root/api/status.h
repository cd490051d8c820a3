// What the server tells about itself.
#pragma once

#include <string>
#include <vector>

#include "root/generate/scheduler.h"

namespace dllama {

class Vision;

struct NodeStatus {
  std::string address;
  NodeInfo info;
  double share = 0;
  uint64_t memory_bytes = 0;
  uint64_t gpu_memory_bytes = 0;
  /// Since the model was last loaded.
  double compute_seconds = 0;
  double wait_seconds = 0;
};

struct Status {
  std::string model;
  size_t context = 0;
  bool has_vision = false;
  /// Why the model is not loaded. There are no nodes then.
  std::string failure;
  bool splits_layers = false;
  size_t running = 0;
  size_t waiting = 0;
  size_t kv_pages = 0;
  size_t kv_pages_in_use = 0;
  /// Those that have ended.
  uint64_t requests = 0;
  uint64_t cancelled_requests = 0;
  uint64_t failed_requests = 0;
  Scheduler::Totals totals;
  std::vector<NodeStatus> nodes;
};

std::string to_cluster_json(const Status& status);
/// In Prometheus's text format. `vision` may be null.
std::string to_metrics(const Status& status, const Vision* vision);

}  // namespace dllama
