#include "common/net/mesh.h"

#include <algorithm>

namespace dllama {
namespace {

constexpr auto kHeartbeatInterval = std::chrono::seconds(1);
constexpr auto kSilenceCheckInterval = std::chrono::milliseconds(500);
constexpr Clock::duration kSpinTime = std::chrono::milliseconds(5);
constexpr Clock::duration kCrowdedSpinTime = std::chrono::microseconds(50);
constexpr auto kLateYield = std::chrono::microseconds(1000);
constexpr auto kCrowdedTime = std::chrono::milliseconds(50);

void check(Channel& channel) {
  channel.pump();
  channel.check();
  if (channel.silence() > kSilenceLimit)
    throw LinkError("{} has been silent for {} seconds", channel.name(), kSilenceLimit.count());
}

}  // namespace

void sleep_on(std::span<pollfd> requests, Clock::time_point wake_time) {
  const int64_t nanoseconds = std::max<int64_t>(0, std::chrono::nanoseconds(wake_time - Clock::now()).count());
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  ppoll(requests.data(), requests.size(), &timeout, nullptr);
}

Mesh::~Mesh() {
  {
    const std::lock_guard lock(heartbeat_mutex_);
    stopping_ = true;
  }
  heartbeat_wake_.notify_one();
  if (heartbeat_.joinable()) heartbeat_.join();
}

void Mesh::add(size_t rank, std::unique_ptr<Channel> channel) {
  const std::lock_guard lock(heartbeat_mutex_);
  channels_.resize(std::max(channels_.size(), rank + 1));
  channels_[rank] = std::move(channel);
  if (!heartbeat_.joinable()) heartbeat_ = std::thread([this] { send_heartbeats(); });
}

void Mesh::send_heartbeats() {
  std::unique_lock lock(heartbeat_mutex_);
  while (!heartbeat_wake_.wait_for(lock, kHeartbeatInterval, [this] { return stopping_; })) {
    for (const std::unique_ptr<Channel>& channel : channels_) {
      if (channel) channel->beat();
    }
  }
}

void Mesh::send(size_t rank, FrameType type, std::span<const std::byte> payload) {
  const Clock::time_point start = Clock::now();
  channels_[rank]->send(type, payload);
  traffic_.sent_bytes += kFrameHeaderBytes + payload.size();
  traffic_.seconds += seconds_since(start);
}

void Mesh::send_error(std::string_view message) {
  for (const std::unique_ptr<Channel>& channel : channels_) {
    if (channel) channel->send_error(message);
  }
}

void Mesh::pump() {
  const Clock::time_point start = Clock::now();
  for (const std::unique_ptr<Channel>& channel : channels_) {
    if (channel) check(*channel);
  }
  traffic_.seconds += seconds_since(start);
}

void Mesh::pump_backlogs() {
  for (const std::unique_ptr<Channel>& channel : channels_) {
    if (channel && channel->backlog() > 0) channel->pump();
  }
}

bool Mesh::has_frame(size_t rank) { return channels_[rank]->has_frame(); }

bool Mesh::has_room(size_t rank, size_t backlog) {
  check(*channels_[rank]);

  return channels_[rank]->backlog() <= backlog;
}

void Mesh::wait(FunctionRef<bool()> done) {
  wait(done, [] { return false; });
}

void Mesh::wait(FunctionRef<bool()> done, FunctionRef<bool()> idle) {
  const Clock::time_point start = Clock::now();
  const double seconds_before = traffic_.seconds;
  for (;;) {
    pump_backlogs();
    if (done()) break;
    const Clock::time_point now = Clock::now();
    if (now - start > (now < crowded_until_ ? kCrowdedSpinTime : kSpinTime)) {
      sleep(done);
    } else if (!idle() && now >= crowded_until_) {
      // A yield that comes back late shows that others want this core. A sleeper gets it back sooner than a spinner.
      std::this_thread::yield();
      if (Clock::now() - now > kLateYield) crowded_until_ = Clock::now() + kCrowdedTime;
    }
  }
  traffic_.seconds = seconds_before + seconds_since(start);
}

/// Watches every link and not only the awaited ones, so that a failure anywhere ends the wait.
void Mesh::sleep(FunctionRef<bool()> done) {
  pump();
  if (done()) return;
  Clock::time_point wake_time = Clock::now() + kSilenceCheckInterval;
  poll_requests_.clear();
  for (const std::unique_ptr<Channel>& channel : channels_) {
    if (channel) poll_requests_.push_back(channel->poll_request(wake_time));
  }
  sleep_on(poll_requests_, wake_time);
}

Frame Mesh::receive(size_t rank) {
  if (!has_frame(rank)) wait([&] { return has_frame(rank); });
  const Frame frame = channels_[rank]->next().value();
  traffic_.received_bytes += kFrameHeaderBytes + frame.payload.size();
  return frame;
}

std::span<const std::byte> Mesh::receive(size_t rank, FrameType type) {
  const Frame frame = receive(rank);
  if (frame.type != type) throw LinkError("{} sent a message out of turn", name(rank));
  return frame.payload;
}

}  // namespace dllama
