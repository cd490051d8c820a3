#include "common/net/discovery.h"

#include <algorithm>
#include <array>
#include <asio/io_context.hpp>
#include <asio/ip/udp.hpp>
#include <map>

#include "common/model/plan.h"
#include "common/net/control.h"
#include "common/net/identity.h"
#include "common/net/tcp.h"

namespace dllama {
namespace {

using asio::ip::udp;

constexpr size_t kSearchBytes = 128;

/// False if nothing is waiting, or it is no such message of at least that size.
bool receive(udp::socket& socket, google::protobuf::MessageLite& message, udp::endpoint& sender, size_t least_bytes) {
  std::array<char, 512> bytes{};
  asio::error_code failure;
  const size_t size = socket.receive_from(asio::buffer(bytes), sender, 0, failure);
  return !failure && size >= least_bytes && message.ParseFromArray(bytes.data(), static_cast<int>(size));
}

/// A datagram may be lost anyway, so a failure is not reported.
void send(udp::socket& socket, const google::protobuf::MessageLite& message, const udp::endpoint& target) {
  asio::error_code ignored;
  socket.send_to(asio::buffer(message.SerializeAsString()), target, 0, ignored);
}

}  // namespace

std::vector<Sighting> find_workers(const std::string& root_key) {
  constexpr int kRounds = 3;
  constexpr auto kRoundTime = std::chrono::milliseconds(150);
  asio::io_context context;
  udp::socket socket(context, udp::v4());
  socket.set_option(udp::socket::broadcast(true));
  socket.non_blocking(true);
  proto::Search search;
  search.set_root_key(root_key);
  search.set_padding(std::string(kSearchBytes, '\0'));

  // A worker with several addresses answers from each.
  std::map<std::pair<std::string, uint32_t>, Sighting> found;
  for (int round = 0; round < kRounds; ++round) {
    for (const std::string& host : broadcast_addresses())
      send(socket, search, {asio::ip::make_address(host), kDefaultPort});
    for (const Clock::time_point end = Clock::now() + kRoundTime;
         Clock::now() < end && found.size() < 4 * kMostRanks;) {
      pollfd request{socket.native_handle(), POLLIN, 0};
      sleep_on({&request, 1}, end);
      proto::Sighting answer;
      udp::endpoint sender;
      if (!receive(socket, answer, sender, 0) || !is_fingerprint(answer.key()) || answer.port() - 1 >= UINT16_MAX)
        continue;
      const std::string host = answer.host().empty() ? sender.address().to_string() : answer.host();
      if (!is_on_local_network(host)) continue;
      found.try_emplace({answer.key(), answer.port()},
                        Sighting{{host, static_cast<uint16_t>(answer.port())}, answer.key(), answer.trusts_root()});
    }
  }
  std::vector<Sighting> sightings;
  sightings.reserve(found.size());
  for (const auto& entry : found) sightings.push_back(entry.second);
  std::ranges::sort(sightings,
                    [](const Sighting& a, const Sighting& b) { return a.address.text() < b.address.text(); });
  return sightings;
}

struct Beacon::State {
  Address address;
  std::string key;
  std::function<bool(const std::string&)> trusts;
  asio::io_context context;
  udp::socket socket{context};
};

Beacon::Beacon(Address address, std::string key, std::function<bool(const std::string&)> trusts)
    : state_(new State{std::move(address), std::move(key), std::move(trusts)}) {
  try {
    state_->socket.open(udp::v4());
    state_->socket.set_option(udp::socket::reuse_address(true));
    state_->socket.non_blocking(true);
    state_->socket.bind({udp::v4(), kDefaultPort});
  } catch (const asio::system_error& failure) {
    throw Error("cannot listen on UDP port {}: {}", kDefaultPort, failure.code().message());
  }
}

Beacon::~Beacon() = default;

int Beacon::descriptor() const { return state_->socket.native_handle(); }

void Beacon::answer() {
  proto::Search search;
  udp::endpoint sender;
  if (!receive(state_->socket, search, sender, kSearchBytes) || !is_fingerprint(search.root_key()) ||
      !is_on_local_network(sender.address().to_string())) {
    return;
  }
  proto::Sighting answer;
  answer.set_key(state_->key);
  if (!asio::ip::make_address(state_->address.host).is_unspecified()) answer.set_host(state_->address.host);
  answer.set_port(state_->address.port);
  answer.set_trusts_root(state_->trusts(search.root_key()));
  send(state_->socket, answer, sender);
}

}  // namespace dllama
