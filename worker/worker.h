#pragma once

#include <string>
#include <vector>

#include "common/model/local_node.h"
#include "common/net/address.h"

namespace dllama {

struct WorkerOptions {
  /// An empty host means every address.
  Address address;
  NodeOptions node;
  /// The keys of the only roots to serve. Without any, the worker pairs with its first root.
  std::vector<std::string> trusted_roots;
  /// 0 turns the shard cache off.
  uint64_t cache_bytes = uint64_t{32} << 30U;
};

/// Serves one root after another. It needs no model file: each root sends what is needed.
[[noreturn]] void run_worker(const WorkerOptions& options);

}  // namespace dllama
