// Finding workers on the LAN: a root broadcasts to UDP port 9990, and the workers answer.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/net/address.h"

namespace dllama {

/// What a worker claims, which anyone could forge.
struct Sighting {
  Address address;
  std::string key;
  bool trusts_root = false;
};

/// Asks on every IPv4 network that has broadcasts, for about half a second. Each worker is listed once.
std::vector<Sighting> find_workers(const std::string& root_key);

/// A worker's side. Several on one machine share the port.
class Beacon {
 public:
  /// `address` is where the worker listens. Throws Error if the port cannot be had.
  Beacon(Address address, std::string key, std::function<bool(const std::string& root_key)> trusts);
  ~Beacon();

  [[nodiscard]] int descriptor() const;
  /// Answers one search from the local network, if any is waiting.
  void answer();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dllama
