#pragma once

#include <cstdint>
#include <vector>

#include "common/model/rank.h"
#include "root/cluster/nodes.h"
#include "root/files/model.h"

namespace dllama {

/// Gives every worker its job and the slices that it lacks, all at once, and loads the root's own shard meanwhile.
/// Returns the bytes of weights that each rank was sent.
std::vector<uint64_t> load_shards(Nodes& nodes, const Model& model, Rank& root);

}  // namespace dllama
