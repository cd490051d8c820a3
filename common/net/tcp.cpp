#include "common/net/tcp.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/ip/v6_only.hpp>
#include <bit>
#include <cstring>

namespace dllama {
namespace {

using asio::ip::tcp;

Address to_address(const tcp::endpoint& endpoint) {
  asio::ip::address host = endpoint.address();
  if (host.is_v6() && host.to_v6().is_v4_mapped()) host = asio::ip::make_address_v4(asio::ip::v4_mapped, host.to_v6());
  return {host.to_string(), endpoint.port()};
}

/// Each link has a context of its own, so that it can move between threads and outlive its listener.
class TcpLink : public Link {
 public:
  size_t write_some(std::span<const std::byte> bytes) override {
    asio::error_code failure;
    return checked(socket_.write_some(asio::buffer(bytes.data(), bytes.size()), failure), failure);
  }

  size_t read_some(std::span<std::byte> bytes) override {
    asio::error_code failure;
    return checked(socket_.read_some(asio::buffer(bytes.data(), bytes.size()), failure), failure);
  }

  int descriptor() override { return socket_.native_handle(); }

  asio::error_code connect(const tcp::endpoint& endpoint, Clock::duration timeout) {
    asio::error_code result = asio::error::timed_out;
    socket_.async_connect(endpoint, [&](const asio::error_code& failure) { result = failure; });
    context_.run_for(timeout);
    return result ? result : configure();
  }

  asio::error_code accept(tcp::acceptor& acceptor, tcp::endpoint& peer) {
    asio::error_code failure;
    acceptor.accept(socket_, peer, failure);
    return failure ? failure : configure();
  }

 private:
  asio::error_code configure() {
    asio::error_code failure;
    socket_.non_blocking(true, failure);
    if (!failure) socket_.set_option(tcp::no_delay(true), failure);
    return failure;
  }

  static size_t checked(size_t count, const asio::error_code& failure) {
    if (!failure || failure == asio::error::would_block || failure == asio::error::interrupted) return count;
    if (failure == asio::error::eof) throw LinkError("closed the connection");
    throw LinkError("lost the connection ({})", failure.message());
  }

  asio::io_context context_;
  tcp::socket socket_{context_};
};

tcp::resolver::results_type resolve(const Address& address, asio::error_code& failure) {
  asio::io_context context;
  return tcp::resolver(context).resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service,
                                        failure);
}

using AddressBytes = asio::ip::address_v6::bytes_type;

/// IPv4 addresses are mapped into IPv6, so that one comparison serves both.
AddressBytes bytes_of(const asio::ip::address& host) {
  return (host.is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, host.to_v4()) : host.to_v6()).to_bytes();
}

AddressBytes bytes_of(const sockaddr* address) {
  tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  return bytes_of(endpoint.address());
}

bool share_prefix(const AddressBytes& a, const AddressBytes& b, int bits) {
  for (size_t i = 0; bits > 0; ++i, bits -= 8) {
    if ((a[i] ^ b[i]) >> std::max(0, 8 - bits) != 0) return false;
  }
  return true;
}

/// Visits each IP address of the interfaces that are up.
template <class Visit>
void for_each_own_address(Visit visit) {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const int family =
        entry->ifa_addr != nullptr && entry->ifa_netmask != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family == AF_INET || family == AF_INET6) && (entry->ifa_flags & IFF_UP) != 0) visit(*entry, family);
  }
}

bool is_on_own_subnet(const AddressBytes& host) {
  bool found = false;
  for_each_own_address([&](const ifaddrs& entry, int family) {
    int bits = family == AF_INET ? 80 : 0;  // a mapped mask brings 16 of the other 96 bits itself
    for (const unsigned char byte : bytes_of(entry.ifa_netmask)) bits += std::popcount(byte);
    found |= share_prefix(host, bytes_of(entry.ifa_addr), bits);
  });
  return found;
}

}  // namespace

Connection connect_tcp(const Address& address, Clock::duration timeout) {
  asio::error_code failure;
  const tcp::resolver::results_type endpoints = resolve(address, failure);
  if (failure) throw LinkError("no such host");
  for (const auto& entry : endpoints) {
    auto link = std::make_unique<TcpLink>();
    failure = link->connect(entry.endpoint(), timeout / static_cast<int>(endpoints.size()));
    if (!failure) return {std::move(link), to_address(entry.endpoint())};
  }
  throw LinkError("{}; {}", failure.message(),
                  failure == asio::error::connection_refused ? "is dllama worker running there, on that port?"
                                                             : "check the address, the network and any firewall");
}

bool is_loopback(const std::string& numeric_host) {
  asio::error_code failure;
  const asio::ip::address host = asio::ip::make_address(numeric_host, failure);
  return !failure && host.is_loopback();
}

bool is_on_local_network(const std::string& numeric_host) {
  asio::error_code failure;
  const AddressBytes host = bytes_of(asio::ip::make_address(numeric_host, failure));
  if (failure) return false;
  for (const auto& [start, bits] : {std::pair{"127.0.0.0", 8},
                                    {"10.0.0.0", 8},
                                    {"172.16.0.0", 12},
                                    {"192.168.0.0", 16},
                                    {"169.254.0.0", 16},
                                    {"100.64.0.0", 10},
                                    {"::1", 128},
                                    {"fc00::", 7},
                                    {"fe80::", 10}}) {
    const asio::ip::address network = asio::ip::make_address(start);
    if (share_prefix(host, bytes_of(network), network.is_v4() ? 96 + bits : bits)) return true;
  }
  return is_on_own_subnet(host);
}

std::vector<std::string> broadcast_addresses() {
  std::vector<std::string> hosts;
  for_each_own_address([&](const ifaddrs& entry, int family) {
    if (family != AF_INET || (entry.ifa_flags & IFF_BROADCAST) == 0) return;
    const auto number = [](const sockaddr* address) {
      return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
    };
    hosts.push_back(asio::ip::address_v4(number(entry.ifa_addr) | ~number(entry.ifa_netmask)).to_string());
  });
  return hosts;
}

struct Listener::State {
  asio::io_context context;
  tcp::acceptor acceptor{context};
};

Listener::Listener(const Address& address) : state_(std::make_unique<State>()) {
  tcp::acceptor& acceptor = state_->acceptor;
  try {
    asio::error_code failure;
    tcp::endpoint endpoint(tcp::v6(), address.port);
    if (address.host.empty()) {
      acceptor.open(tcp::v6(), failure);
      if (failure) endpoint = {tcp::v4(), address.port};
    } else {
      const tcp::resolver::results_type endpoints = resolve(address, failure);
      if (failure) throw Error("cannot listen on {}: no such host", address.text());
      endpoint = *endpoints.begin();
    }
    if (!acceptor.is_open()) acceptor.open(endpoint.protocol());
    if (endpoint.protocol() == tcp::v6()) acceptor.set_option(asio::ip::v6_only(false));
    acceptor.set_option(tcp::acceptor::reuse_address(true));
    acceptor.non_blocking(true);
    acceptor.bind(endpoint);
    acceptor.listen();
  } catch (const asio::system_error& failure) {
    throw Error("cannot listen on {}: {}{}",
                address.host.empty() ? fmt::format("port {}", address.port) : address.text(), failure.code().message(),
                failure.code() == asio::error::address_in_use ? "; stop what uses it, or give another --port" : "");
  }
}

Listener::~Listener() = default;

Address Listener::address() const { return to_address(state_->acceptor.local_endpoint()); }

std::vector<Address> Listener::reachable_addresses() const {
  const tcp::endpoint own = state_->acceptor.local_endpoint();
  if (!own.address().is_unspecified()) return {address()};
  std::vector<Address> addresses;
  for_each_own_address([&](const ifaddrs& entry, int family) {
    if (family == AF_INET && (entry.ifa_flags & (IFF_LOOPBACK | IFF_RUNNING)) == IFF_RUNNING)
      addresses.push_back(to_address({asio::ip::address_v6(bytes_of(entry.ifa_addr)), own.port()}));
  });
  if (addresses.empty()) addresses.push_back({"127.0.0.1", own.port()});
  return addresses;
}

int Listener::descriptor() const { return state_->acceptor.native_handle(); }

Connection Listener::accept() {
  auto link = std::make_unique<TcpLink>();
  tcp::endpoint peer;
  if (link->accept(state_->acceptor, peer)) return {};
  return {std::move(link), to_address(peer)};
}

}  // namespace dllama
