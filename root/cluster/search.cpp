#include "root/cluster/search.h"

#include <algorithm>

#include "common/net/discovery.h"
#include "common/system/report.h"
#include "root/cluster/fewer_nodes.h"
#include "root/cluster/known_workers.h"

namespace dllama {
namespace {

/// Anyone can claim to trust this root, and a worker sees every prompt. So the root must know the worker's key too.
std::vector<Address> find_paired_workers() {
  const std::string own_key = Identity().fingerprint();
  std::vector<Address> paired;
  for (const Sighting& worker : find_workers(own_key)) {
    if (worker.trusts_root && (worker.key == own_key || is_known_worker_key(worker.key))) {
      paired.push_back(worker.address);
    } else {
      notice("Not using {0}, whose key is {1}: it is not paired with this root. To pair, run once with --workers {0}",
             worker.address.text(), worker.key);
    }
  }
  return paired;
}

}  // namespace

std::vector<Address> find_helpful_workers(LocalNode& local, const ModelSpec& spec, const PlanRequest& request,
                                          bool remeasure) {
  if (!request.split.ratios.empty()) throw UsageError("--split: ratios need the workers to be named");
  const std::vector<Address> paired = find_paired_workers();
  Nodes nodes(local, {}, {.needs_known_keys = true});
  const std::vector<size_t> answered = nodes.add_those_that_answer(paired, kMostRanks - 1);
  std::vector<size_t> ranks{0};
  if (!answered.empty()) ranks = helpful_ranks(spec, request, settled_survey(nodes, spec, request, remeasure));
  std::vector<Address> helpful;
  for (size_t index = 0; index < paired.size(); ++index) {
    const size_t rank = std::ranges::find(answered, index) - answered.begin() + 1;
    if (std::ranges::contains(ranks, rank)) {
      helpful.push_back(paired[index]);
    } else {
      notice("Not using {}: {}", paired[index].text(),
             rank < nodes.size() ? "it would not make generation faster" : "it is busy or did not answer");
    }
  }
  if (paired.empty()) notice("No paired worker answered on this network; going on alone");
  return helpful;
}

}  // namespace dllama
