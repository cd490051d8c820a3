// Which workers a model is better off without.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "root/cluster/planner.h"

namespace dllama {

/// A pure function: the ranks to keep, less the workers that the model fits without and that make generation no faster.
std::vector<size_t> helpful_ranks(const ModelSpec& spec, const PlanRequest& request, const Survey& survey);

/// One line if generation is predicted to be clearly faster with only some of the workers.
std::optional<std::string> advise_fewer_nodes(const ModelSpec& spec, const PlanRequest& request, const Survey& survey,
                                              const Plan& plan);

}  // namespace dllama
