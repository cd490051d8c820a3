// The first two frames of every link: the caller's Hello, and the worker's Welcome or Error.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/net/address.h"
#include "common/net/channel.h"
#include "common/system/local_node.h"

namespace dllama {

/// Nodes work together only if this is equal. It changes with any message and with anything that ranks must compute
/// alike.
inline constexpr uint32_t kProtocolVersion = 1;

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
};

/// Connects and greets. Throws LinkError with `name` in it.
Call call_worker(const Address& address, const std::string& name, const Greeting& greeting);

/// The caller's greeting once it has arrived. Throws Error with what the caller should be told.
std::optional<Greeting> read_greeting(Channel& channel);
void welcome(Channel& channel, const Greeting& greeting, const NodeInfo& node);

}  // namespace dllama
