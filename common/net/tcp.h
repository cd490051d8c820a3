#pragma once

#include <memory>
#include <vector>

#include "common/net/address.h"
#include "common/net/link.h"

namespace dllama {

struct Connection {
  std::unique_ptr<Link> link;
  /// The other end, in numbers.
  Address peer;
};

/// Tries each address of the host. Throws LinkError with the cause and what to check.
Connection connect_tcp(const Address& address, Clock::duration timeout);

bool is_loopback(const std::string& numeric_host);
/// Loopback, private, link-local, 100.64/10, or on the subnet of one of this machine's own interfaces.
bool is_on_local_network(const std::string& numeric_host);

/// One for each of this machine's IPv4 networks.
std::vector<std::string> broadcast_addresses();

class Listener {
 public:
  /// An empty host means every IPv4 and IPv6 address, and port 0 any free port.
  explicit Listener(const Address& address);
  ~Listener();

  [[nodiscard]] Address address() const;
  /// What callers can name: its own address, or if that stands for all, one for each IPv4 network of this machine.
  [[nodiscard]] std::vector<Address> reachable_addresses() const;
  [[nodiscard]] int descriptor() const;

  /// Never blocks: the link is null when nobody is waiting.
  Connection accept();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dllama
