#include "common/net/identity.h"
#include "common/system/report.h"
#include "root/cluster/known_workers.h"
#include "root/text/utf8.h"
#include "tools/dllama/flags.h"
#include "tools/dllama/units.h"
#include "worker/trusted_roots.h"

namespace dllama {
namespace {

struct TrustCommand {
  std::string key;

  void add_flags(Flags& flags) {
    flags
        .add("key", "KEY", "The key that dllama info shows on the root",
             [&](const std::string& value) { key = parse_key(value); })
        .required();
  }

  void run() const {
    pair_with_root(key);
    notice("This machine's workers now serve the root with the key {}", key);
  }
};

struct ForgetCommand {
  std::string peer;

  void add_flags(Flags& flags) {
    flags.text("peer", "KEY|ADDRESS", "A paired root's key, or a known worker's address", peer).required();
  }

  void run() const {
    const std::string key = lower_case(peer);
    const bool known = is_fingerprint(key) ? unpair_root(key) : forget_worker_key(parse_address(peer));
    if (!known) throw Error("{} is not a paired root's key or a known worker's address", peer);
    notice("Forgot {}", peer);
  }
};

}  // namespace

extern const Subcommand kTrust{"trust", "Let another root use this machine's workers",
                               "6f1ed002ab5595859014ebf0951522d9a1b3c4d5", define<TrustCommand>};

extern const Subcommand kForget{"forget", "Drop a pairing with a root, or a worker's remembered key",
                                "192.168.1.2:9990", define<ForgetCommand>};

}  // namespace dllama
