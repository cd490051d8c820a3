#include "common/net/identity.h"
#include "common/system/report.h"
#include "root/cluster/known_workers.h"
#include "tools/dllama/options.h"
#include "worker/trusted_roots.h"

namespace dllama {

void run_trust(const Options& options) {
  pair_with_root(options.peer);
  notice("This machine's workers now serve the root with the key {}", options.peer);
}

void run_forget(const Options& options) {
  const bool known =
      is_fingerprint(options.peer) ? unpair_root(options.peer) : forget_worker_key(parse_address(options.peer));
  if (!known) throw Error("{} is not a paired root's key or a known worker's address", options.peer);
  notice("Forgot {}", options.peer);
}

}  // namespace dllama
