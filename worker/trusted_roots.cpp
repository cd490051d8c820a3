#include "worker/trusted_roots.h"

#include <algorithm>

#include "common/net/identity.h"
#include "common/net/tcp.h"
#include "common/system/report.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

/// Holds an empty file for each paired root, named by its key's fingerprint.
Path folder() { return state_folder() / "roots"; }

bool has_pairing() {
  return fs::exists(folder()) &&
         std::any_of(fs::directory_iterator(folder()), {},
                     [](const fs::directory_entry& entry) { return is_fingerprint(entry.path().filename().string()); });
}

/// Never throws, since a search asks this and must not end the worker.
bool is_paired_with(const std::string& fingerprint) {
  try {
    return fs::exists(folder() / fingerprint);
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

bool RootPolicy::trusts(const std::string& fingerprint) const {
  if (fingerprint == own_key) return true;
  if (named_keys.empty()) return is_paired_with(fingerprint);
  return std::ranges::contains(named_keys, fingerprint);
}

void RootPolicy::admit(const std::string& fingerprint, const std::string& numeric_host) const {
  if (trusts(fingerprint)) return;
  if (!named_keys.empty())
    throw Error("it serves only the roots that it was given; start it with: --trust {}", fingerprint);
  if (has_pairing()) throw Error("it is paired with another root; on that worker, run: dllama trust {}", fingerprint);
  if (!is_on_local_network(numeric_host)) {
    throw Error("it pairs only on its local network; on that worker, run: dllama trust {}", fingerprint);
  }
  pair_with_root(fingerprint);
  notice("Paired with the root at {}, whose key is {}", numeric_host, fingerprint);
}

void pair_with_root(const std::string& fingerprint) {
  fs::create_directories(folder());
  write_file_durably(folder() / fingerprint, "");
}

bool unpair_root(const std::string& fingerprint) { return fs::remove(folder() / fingerprint); }

}  // namespace dllama
