#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/net/channel.h"
#include "common/system/function_ref.h"

namespace dllama {

/// What a node has put through its links. Heartbeats are not counted.
struct Traffic {
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  /// Spent sending or waiting.
  double seconds = 0;

  Traffic operator-(const Traffic& earlier) const {
    return {sent_bytes - earlier.sent_bytes, received_bytes - earlier.received_bytes, seconds - earlier.seconds};
  }
};

/// A peer sends a heartbeat every second, however busy it is, so this much silence means that it is gone.
inline constexpr std::chrono::seconds kSilenceLimit{8};

/// Sleeps until a descriptor is ready or the time has come.
void sleep_on(std::span<pollfd> requests, Clock::time_point wake_time);

/// One node's channels to the others, by rank. Sending never blocks, and every wait keeps all channels moving, so
/// nodes that send to each other cannot deadlock. Failures are LinkErrors that name the peer.
class Mesh {
 public:
  Mesh() = default;
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  ~Mesh();

  void add(size_t rank, std::unique_ptr<Channel> channel);
  [[nodiscard]] const std::string& name(size_t rank) const { return channels_[rank]->name(); }
  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

  void send(size_t rank, FrameType type, std::span<const std::byte> payload);

  /// Moves bytes on every channel without waiting, and throws if any peer is gone.
  /// This ends the life of all frames received so far.
  void pump();

  /// Waits until `done` holds, which should ask `has_frame` or `has_room`.
  /// While the wait is young, `idle` is called between tries; it returns whether it has more to do.
  void wait(FunctionRef<bool()> done, FunctionRef<bool()> idle);
  void wait(FunctionRef<bool()> done);
  bool has_frame(size_t rank);
  /// Whether at most `backlog` bytes wait to be written to that peer.
  bool has_room(size_t rank, size_t backlog);

  /// The next frame from that peer, valid until the next wait or pump. Waits only if `has_frame` does not hold.
  Frame receive(size_t rank);
  std::span<const std::byte> receive(size_t rank, FrameType type);

  /// Tells every peer why this node gives up.
  void send_error(std::string_view message);

 private:
  void pump_backlogs();
  void sleep(FunctionRef<bool()> done);
  void send_heartbeats();

  /// Null for this node's own rank.
  std::vector<std::unique_ptr<Channel>> channels_;
  std::vector<pollfd> poll_requests_;
  Traffic traffic_;
  Clock::time_point crowded_until_;

  std::mutex heartbeat_mutex_;
  std::condition_variable heartbeat_wake_;
  bool stopping_ = false;
  std::thread heartbeat_;
};

}  // namespace dllama
