#include "common/net/handshake.h"

#include "common/net/control.h"
#include "common/net/tcp.h"

namespace dllama {
namespace {

int64_t clock_nanoseconds() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

proto::Hello to_message(const Greeting& greeting) {
  proto::Hello hello;
  hello.set_protocol(kProtocolVersion);
  hello.set_session(greeting.session);
  hello.set_from_rank(greeting.from_rank);
  if (greeting.emulation) {
    hello.mutable_emulation()->set_delay_seconds(greeting.emulation->delay_seconds);
    hello.mutable_emulation()->set_bytes_per_second(greeting.emulation->bytes_per_second);
    hello.set_clock_nanoseconds(clock_nanoseconds());
  }
  return hello;
}

LinkSpeed read_emulation(const proto::Hello& hello) {
  const LinkSpeed speed{hello.emulation().delay_seconds(), hello.emulation().bytes_per_second()};
  if (!(speed.delay_seconds >= 0 && speed.delay_seconds <= 1 && speed.bytes_per_second >= 1e5)) {
    throw Error("cannot emulate a link that slow");
  }
  const int64_t now = clock_nanoseconds();
  if (hello.clock_nanoseconds() > now ||
      hello.clock_nanoseconds() < now - std::chrono::nanoseconds(kHandshakeLimit).count()) {
    throw Error("links can be emulated only between nodes on one machine");
  }
  return speed;
}

/// Repeats `attempt` until it gives something, sleeping on the descriptor in between.
template <class Attempt>
auto await(int descriptor, Clock::time_point deadline, const std::string& name, Attempt attempt) {
  for (;;) {
    if (const auto result = attempt()) return *result;
    if (Clock::now() > deadline) throw LinkError("{} did not answer in time", name);
    pollfd request{descriptor, POLLIN, 0};
    sleep_on({&request, 1}, deadline);
  }
}

}  // namespace

Call call_worker(const Address& address, const std::string& name, const Identity& identity, const Greeting& greeting,
                 Clock::duration patience, FunctionRef<void(const std::string&)> check_key) {
  Connection connection;
  try {
    connection = connect_tcp(address, patience);
  } catch (const LinkError& failure) {
    throw LinkError("cannot reach {}: {}", name, failure.what());
  }
  const Clock::time_point deadline = Clock::now() + patience;
  auto link = std::make_unique<TlsLink>(std::move(connection.link), identity, TlsLink::Side::Caller);
  const int descriptor = link->descriptor();
  const std::string key = await(descriptor, deadline, name, [&] {
    try {
      return link->handshake();
    } catch (const LinkError& failure) {
      throw LinkError("{} {}", name, failure.what());
    }
  });
  check_key(key);
  auto channel = std::make_unique<Channel>(std::move(link), name);
  channel->send(FrameType::Hello, bytes_of(to_message(greeting).SerializeAsString()));
  const Frame answer = await(descriptor, deadline, name, [&] { return channel->next(); });
  if (answer.type != FrameType::Welcome) throw LinkError("{} is not a dllama worker", name);
  const auto node = parse_message<proto::Welcome>(answer.payload, name);
  channel->end_handshake(greeting.emulation);
  return {std::move(channel),
          connection.peer,
          {node.device(), node.kernels(), node.features(), node.threads(), node.free_memory(), node.has_cache(),
           node.machine(), node.cpu_quota(), node.gpu(), node.free_gpu_memory()},
          key};
}

std::optional<Greeting> read_greeting(Channel& channel) {
  const std::optional<Frame> frame = channel.next();
  if (!frame) return std::nullopt;
  if (frame->type != FrameType::Hello) throw Error("a link must begin with a greeting");
  const auto hello = parse_message<proto::Hello>(frame->payload, channel.name());
  if (hello.protocol() != kProtocolVersion) {
    throw Error("it speaks protocol {} and its caller {}; install the same dllama on both", kProtocolVersion,
                hello.protocol());
  }
  return Greeting{hello.session(), hello.from_rank(),
                  hello.has_emulation() ? std::optional(read_emulation(hello)) : std::nullopt};
}

void welcome(Channel& channel, const Greeting& greeting, const NodeInfo& node) {
  proto::Welcome message;
  message.set_device(node.device);
  message.set_kernels(node.kernels);
  message.set_features(node.features);
  message.set_threads(node.threads);
  message.set_free_memory(node.free_memory);
  message.set_has_cache(node.has_cache);
  message.set_machine(node.machine);
  message.set_cpu_quota(node.cpu_quota);
  message.set_gpu(node.gpu);
  message.set_free_gpu_memory(node.free_gpu_memory);
  channel.send(FrameType::Welcome, bytes_of(message.SerializeAsString()));
  channel.end_handshake(greeting.emulation);
}

}  // namespace dllama
