// --workers auto
#pragma once

#include <vector>

#include "root/cluster/planner.h"

namespace dllama {

/// A pure function: the ranks to keep, after dropping one by one each worker that the model fits without and that makes
/// generation no faster.
std::vector<size_t> helpful_ranks(const ModelSpec& spec, const PlanRequest& request, const Survey& survey);

/// The workers on the LAN that trust this root, whose keys it knows, and that help. The others are named in notices.
std::vector<Address> find_helpful_workers(LocalNode& local, const ModelSpec& spec, const PlanRequest& request,
                                          bool remeasure);

}  // namespace dllama
