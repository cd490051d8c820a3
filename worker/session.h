#pragma once

#include "common/model/local_node.h"
#include "worker/reception.h"
#include "worker/shard_cache.h"

namespace dllama {

/// Serves one root until it leaves or anything fails, and returns why that was. The root is told of any failure.
std::string serve_root(Caller root, Reception& reception, LocalNode& node, ShardCache& cache);

}  // namespace dllama
