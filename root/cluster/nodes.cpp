#include "root/cluster/nodes.h"

#include <random>

#include "common/model/plan.h"
#include "common/net/handshake.h"

namespace dllama {

Nodes::Nodes(LocalNode& local, const std::vector<Address>& workers, std::optional<LinkSpeed> emulation)
    : local_(local), emulation_(emulation), nodes_{{"root", {}, local.info()}} {
  if (workers.size() >= kMostRanks) throw UsageError("--workers: at most {} can be named", kMostRanks - 1);
  std::random_device entropy;
  const Greeting greeting{std::uniform_int_distribution<uint64_t>()(entropy), 0, emulation};
  for (const Address& address : workers) {
    Call call = call_worker(address, "worker " + address.text(), greeting);
    mesh_.add(nodes_.size(), std::move(call.channel));
    nodes_.push_back({address.text(), call.peer, call.node});
  }
}

}  // namespace dllama
