#include "common/net/address.h"

#include <algorithm>
#include <charconv>

#include "common/system/error.h"

namespace dllama {

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

Address parse_address(std::string_view text) {
  Address address;
  std::string_view host = text;
  if (std::count(text.begin(), text.end(), ':') == 1 || text.find("]:") != std::string_view::npos) {
    host = text.substr(0, text.rfind(':'));
    const auto [end, failure] = std::from_chars(text.data() + host.size() + 1, text.data() + text.size(), address.port);
    if (failure != std::errc() || end != text.data() + text.size() || address.port == 0) {
      throw UsageError("the address '{}' needs a port from 1 to 65535 after its colon", text);
    }
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find_first_of("[]/") != std::string_view::npos) {
    throw UsageError("the address '{}' should look like host:{}", text, kDefaultPort);
  }
  address.host = host;
  return address;
}

}  // namespace dllama
