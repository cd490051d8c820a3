#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dllama {

inline constexpr uint16_t kDefaultPort = 9990;

struct Address {
  std::string host;
  uint16_t port = kDefaultPort;

  [[nodiscard]] std::string text() const;
  bool operator==(const Address&) const = default;
};

/// Reads HOST, HOST:PORT, IPV6 or [IPV6]:PORT, alone or as a tcp:// or http:// URL. Throws UsageError.
Address parse_address(std::string_view text, uint16_t default_port = kDefaultPort);

}  // namespace dllama
