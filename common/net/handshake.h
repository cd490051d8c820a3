// How every link starts: TLS, then the caller's Hello, and the worker's Welcome or Error.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/model/local_node.h"
#include "common/net/address.h"
#include "common/net/channel.h"
#include "common/net/tls_link.h"

namespace dllama {

/// Nodes work together only if this is equal. It changes with any message and with anything that ranks must compute
/// alike.
inline constexpr uint32_t kProtocolVersion = 3;

inline constexpr std::chrono::seconds kHandshakeLimit{4};

struct Greeting {
  /// Chosen by the root, and known only to its workers.
  uint64_t session = 0;
  size_t from_rank = 0;
  std::optional<LinkSpeed> emulation;
};

struct Call {
  std::unique_ptr<Channel> channel;
  /// The address that answered, in numbers.
  Address peer;
  NodeInfo node;
  /// The fingerprint of the worker's key.
  std::string key;
};

/// Connects and greets, with `patience` for each of the two. `check_key` sees the worker's key before anything is sent,
/// and throws to refuse it. Throws LinkError with `name` in it.
Call call_worker(const Address& address, const std::string& name, const Identity& identity, const Greeting& greeting,
                 Clock::duration patience, FunctionRef<void(const std::string&)> check_key);

/// The caller's greeting once it has arrived. Throws Error with what the caller should be told.
std::optional<Greeting> read_greeting(Channel& channel);
void welcome(Channel& channel, const Greeting& greeting, const NodeInfo& node);

}  // namespace dllama
