#include "worker/worker.h"

#include "common/system/report.h"
#include "worker/session.h"

namespace dllama {

void run_worker(const WorkerOptions& options) {
  LocalNode node(options.node);
  ShardCache cache(cache_home() / "dllama" / "shards", options.cache_bytes);
  Reception reception(options.address, options.trusted_roots, [&] {
    NodeInfo info = node.info();
    info.has_cache = cache.is_enabled();
    return info;
  });
  notice("Worker: {}", node.info().summary());
  notice("Key: {}", reception.identity().fingerprint());
  notice("Listening on {}", reception.listener().address().text());
  std::string names;
  for (const Address& address : reception.listener().reachable_addresses())
    names += (names.empty() ? "" : " or ") + address.text();
  notice("Waiting for a root, such as dllama chat, with --workers {}", names);
  for (;;) {
    Caller root = reception.next_root();
    notice("Serving the root at {}", root.address.host);
    notice("Done: {}", serve_root(std::move(root), reception, node, cache));
  }
}

}  // namespace dllama
