#pragma once

#include <array>

#include "common/net/mesh.h"
#include "common/net/tcp.h"

namespace dllama {

/// The two ends of a loopback connection.
inline std::array<std::unique_ptr<Link>, 2> linked_pair() {
  Listener listener({"127.0.0.1", 0});
  Connection caller = connect_tcp(listener.address(), std::chrono::seconds(5));
  pollfd request{listener.descriptor(), POLLIN, 0};
  sleep_on({&request, 1}, Clock::now() + std::chrono::seconds(5));
  return {std::move(caller.link), listener.accept().link};
}

inline void connect_all(std::span<Mesh> meshes, std::optional<LinkSpeed> emulation = {}) {
  const auto add = [&](size_t rank, size_t peer, std::unique_ptr<Link> link) {
    auto channel = std::make_unique<Channel>(std::move(link), fmt::format("rank {}", peer));
    channel->end_handshake(emulation);
    meshes[rank].add(peer, std::move(channel));
  };
  for (size_t a = 0; a < meshes.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      auto ends = linked_pair();
      add(a, b, std::move(ends[0]));
      add(b, a, std::move(ends[1]));
    }
  }
}

}  // namespace dllama
