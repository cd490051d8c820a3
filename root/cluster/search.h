// --workers auto
#pragma once

#include <vector>

#include "root/cluster/planner.h"

namespace dllama {

/// The workers on the LAN that trust this root, whose keys it knows, and that help. The others are named in notices.
std::vector<Address> find_helpful_workers(LocalNode& local, const ModelSpec& spec, const PlanRequest& request,
                                          bool remeasure);

}  // namespace dllama
