#include "common/net/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "common/system/error.h"
#include "common/system/report.h"

namespace dllama {
namespace {

constexpr size_t kNone = std::string_view::npos;

[[noreturn]] void refuse(std::string_view text, std::string_view complaint) {
  throw UsageError("the address '{}' {}", printable(text), complaint);
}

/// Other tools show an address as a URL.
std::string_view without_scheme(std::string_view text) {
  for (const std::string_view scheme : {"tcp://", "http://"}) {
    if (text.starts_with(scheme)) text.remove_prefix(scheme.size());
  }
  if (text.ends_with('/')) text.remove_suffix(1);
  return text;
}

void check_host(const std::string& host, std::string_view text) {
  const auto is_in_name = [](unsigned char letter) {
    return letter >= 0x80 || std::isalnum(letter) != 0 || std::string_view("-._:%").contains(static_cast<char>(letter));
  };
  if (host.empty() || !std::ranges::all_of(host, is_in_name))
    refuse(text, fmt::format("should look like host, host:{0} or [IPv6]:{0}", kDefaultPort));
  in6_addr bytes{};
  if (host.contains(':')) {
    const size_t zone = host.find('%');
    if (inet_pton(AF_INET6, host.substr(0, zone).c_str(), &bytes) != 1)
      refuse(text, fmt::format("is not an IPv6 address; one with a port looks like [fd00::2]:{}", kDefaultPort));
    if (IN6_IS_ADDR_LINKLOCAL(&bytes) && zone == kNone)
      refuse(text, fmt::format("is link-local, so it needs this machine's interface, as in {}%eth0", host));
  } else if (host.find_first_not_of("0123456789.") == kNone && inet_pton(AF_INET, host.c_str(), &bytes) != 1) {
    // The resolver would take 9990 for 0.0.39.6, and 192.168.1.010 for 192.168.1.8.
    refuse(text, !host.contains('.') ? fmt::format("has no host; a port follows a colon, as in host:{}", host)
                                     : "should be four numbers from 0 to 255, without leading zeros");
  }
}

}  // namespace

std::string Address::text() const {
  return !host.contains(':') ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

Address parse_address(std::string_view text, uint16_t default_port) {
  Address address{"", default_port};
  std::string_view host = without_scheme(text);
  if (!host.contains('/') && (std::ranges::count(host, ':') == 1 || host.contains("]:"))) {
    const std::string_view port = host.substr(host.rfind(':') + 1);
    const auto [end, failure] = std::from_chars(port.data(), port.data() + port.size(), address.port);
    if (failure != std::errc() || end != port.data() + port.size() || address.port == 0)
      refuse(text, "needs a port from 1 to 65535 after its colon");
    host.remove_suffix(port.size() + 1);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  address.host = host;
  check_host(address.host, text);
  // A worker's key is remembered under its address, so a host has one spelling. Interfaces' names keep their case.
  for (size_t at = 0; at < std::min(host.find('%'), host.size()); ++at)
    address.host[at] = static_cast<char>(std::tolower(static_cast<unsigned char>(host[at])));
  return address;
}

}  // namespace dllama
