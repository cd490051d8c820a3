#include "worker/reception.h"

#include "common/model/plan.h"
#include "common/net/mesh.h"
#include "common/system/report.h"

namespace dllama {
namespace {

constexpr size_t kMostVisitors = 128;
/// A root that has just left may not have been noticed yet, so the next one is kept waiting this long.
constexpr auto kBusyGrace = std::chrono::seconds(1);

std::unique_ptr<Beacon> make_beacon(const Address& address, const RootPolicy& policy) {
  if (is_loopback(address.host)) return nullptr;
  try {
    return std::make_unique<Beacon>(address, policy.own_key,
                                    [&policy](const std::string& key) { return policy.trusts(key); });
  } catch (const Error& failure) {
    notice("--workers auto will not find this worker: {}", failure.what());
    return nullptr;
  }
}

}  // namespace

Reception::Reception(const Address& address, std::vector<std::string> named_roots,
                     std::function<NodeInfo()> describe_node)
    : policy_{identity_.fingerprint(), std::move(named_roots)},
      listener_(address),
      beacon_(make_beacon(listener_.address(), policy_)),
      describe_node_(std::move(describe_node)),
      thread_([this] { answer_calls(); }) {}

Reception::~Reception() {
  stopping_ = true;
  thread_.join();
}

Caller Reception::next_root() {
  std::unique_lock lock(mutex_);
  if (!root_) {
    session_.reset();
    peers_.clear();
  }
  admitted_.wait(lock, [this] { return root_.has_value(); });
  return std::exchange(root_, std::nullopt).value();
}

std::optional<Caller> Reception::next_peer(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (!admitted_.wait_until(lock, deadline, [this] { return !peers_.empty(); })) return std::nullopt;
  Caller peer = std::move(peers_.front());
  peers_.pop_front();
  return peer;
}

void Reception::answer_calls() {
  while (!stopping_) {
    Clock::time_point wake_time = Clock::now() + std::chrono::seconds(1);
    std::vector<pollfd> requests{{listener_.descriptor(), POLLIN, 0},
                                 {beacon_ ? beacon_->descriptor() : -1, POLLIN, 0}};
    for (Visitor& visitor : visitors_) {
      if (visitor.greeted) {
        wake_time = Clock::now() + std::chrono::milliseconds(5);
      } else {
        requests.push_back({visitor.descriptor, POLLIN, 0});
      }
    }
    sleep_on(requests, wake_time);

    if (requests[0].revents != 0) accept_visitor();
    if (requests[1].revents != 0) beacon_->answer();
    visitors_.remove_if([this](Visitor& visitor) { return attend(visitor); });
  }
}

void Reception::accept_visitor() {
  if (visitors_.size() == kMostVisitors) visitors_.pop_front();
  try {
    Connection connection = listener_.accept();
    if (!connection.link) return;
    const int descriptor = connection.link->descriptor();
    visitors_.push_back({std::make_unique<TlsLink>(std::move(connection.link), identity_, TlsLink::Side::Answerer),
                         descriptor,
                         {nullptr, connection.peer},
                         Clock::now()});
  } catch (const std::exception&) {
    // Out of descriptors or memory. Visitors that time out will free some.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

bool Reception::attend(Visitor& visitor) {
  try {
    if (!visitor.greeted && !greet(visitor)) return Clock::now() - visitor.arrival > kHandshakeLimit;
    return admit(visitor);
  } catch (const std::exception& failure) {
    if (visitor.caller.channel) visitor.caller.channel->send_error(failure.what());
    return true;
  }
}

bool Reception::greet(Visitor& visitor) {
  Caller& caller = visitor.caller;
  if (visitor.link) {
    const std::optional<std::string> key = visitor.link->handshake();
    if (!key) return false;
    caller.key = *key;
    caller.channel = std::make_unique<Channel>(std::move(visitor.link), caller.address.text());
  }
  const std::optional<Greeting> greeting = read_greeting(*caller.channel);
  if (!greeting) return false;
  if (greeting->from_rank == 0) policy_.admit(caller.key, caller.address.host);
  caller.greeting = *greeting;
  return visitor.greeted = true;
}

bool Reception::admit(Visitor& visitor) {
  Caller& caller = visitor.caller;
  const std::lock_guard lock(mutex_);
  const bool same_session = session_ && session_->id == caller.greeting.session;
  if (caller.greeting.from_rank != 0) {
    // The session's number is a secret of the root and its workers. The session checks the key as well.
    if (!same_session || peers_.size() >= kMostRanks) throw Error("it serves another root");
    welcome(*caller.channel, caller.greeting, {});
    peers_.push_back(std::move(caller));
  } else if (session_) {
    if (same_session) throw Error("it is listed twice in --workers");
    if (Clock::now() - visitor.arrival < kBusyGrace) return false;
    throw Error("it is busy with the root at {}", session_->root_host);
  } else {
    welcome(*caller.channel, caller.greeting, describe_node_());
    session_ = {caller.greeting.session, caller.address.host};
    root_ = std::move(caller);
  }
  admitted_.notify_all();
  return true;
}

}  // namespace dllama
