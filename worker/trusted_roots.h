// Which roots a worker serves. Pairings are read at every call, so they can be changed while the worker runs.
#pragma once

#include <string>
#include <vector>

namespace dllama {

struct RootPolicy {
  /// Always served, and never a pairing.
  std::string own_key;
  /// If there are any, only these are served and nobody is paired.
  std::vector<std::string> named_keys;

  [[nodiscard]] bool trusts(const std::string& fingerprint) const;
  /// Throws Error, with the command that mends it, unless that root may be served. A worker that has no pairing yet
  /// pairs with it, if it calls from the local network.
  void admit(const std::string& fingerprint, const std::string& numeric_host) const;
};

void pair_with_root(const std::string& fingerprint);
/// False if there was no such pairing.
bool unpair_root(const std::string& fingerprint);

}  // namespace dllama
