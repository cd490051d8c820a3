#include "root/cluster/known_workers.h"

#include <algorithm>
#include <fstream>

#include "common/net/identity.h"
#include "common/net/link.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

/// Holds a file for each address, with its key's fingerprint.
Path folder() { return state_folder() / "workers"; }

std::string key_in(const Path& file) {
  std::string fingerprint;
  std::ifstream(file) >> fingerprint;
  return fingerprint;
}

}  // namespace

bool is_known_worker_key(const std::string& fingerprint) {
  return fs::exists(folder()) &&
         std::any_of(fs::directory_iterator(folder()), {},
                     [&](const fs::directory_entry& entry) { return key_in(entry.path()) == fingerprint; });
}

void check_worker_key(const Address& address, const std::string& fingerprint, bool must_be_known) {
  if ((!must_be_known && !fs::exists(folder() / address.text())) || is_known_worker_key(fingerprint)) return;
  throw LinkError("worker {0} has a new key, {1}; if dllama info shows that key there, run: dllama forget {0}",
                  address.text(), fingerprint);
}

void remember_worker_key(const Address& address, const std::string& fingerprint) {
  if (fs::exists(folder() / address.text())) return;
  fs::create_directories(folder());
  write_file_durably(folder() / address.text(), fingerprint + "\n");
}

bool forget_worker_key(const Address& address) { return fs::remove(folder() / address.text()); }

}  // namespace dllama
