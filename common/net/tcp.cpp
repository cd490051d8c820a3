#include "common/net/tcp.h"

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/ip/v6_only.hpp>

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
  throw LinkError("{}", failure.message());
}

bool is_loopback(const std::string& numeric_host) {
  asio::error_code failure;
  const asio::ip::address host = asio::ip::make_address(numeric_host, failure);
  return !failure && host.is_loopback();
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
    throw Error("cannot listen on {}: {}", address.host.empty() ? fmt::format("port {}", address.port) : address.text(),
                failure.code().message());
  }
}

Listener::~Listener() = default;

Address Listener::address() const { return to_address(state_->acceptor.local_endpoint()); }

int Listener::descriptor() const { return state_->acceptor.native_handle(); }

Connection Listener::accept() {
  auto link = std::make_unique<TcpLink>();
  tcp::endpoint peer;
  if (link->accept(state_->acceptor, peer)) return {};
  return {std::move(link), to_address(peer)};
}

}  // namespace dllama
