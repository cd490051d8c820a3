// Frames over a link: a 32-bit type, a 32-bit size, the payload, and zeros up to a multiple of four bytes.
#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/net/emulated_link.h"
#include "common/net/link.h"

namespace dllama {

/// Hello, Welcome and Error keep their numbers in every protocol version.
enum class FrameType : uint32_t {
  Hello = 0x4D4C4400,
  Welcome,
  Error,
  Heartbeat,
  Ping,
  Measure,
  Speed,
  Setup,
  Offer,
  Wanted,
  Weights,
  Ready,
  Step,
  Rows,
  PartialSum,
  Reply,
};

/// The payload is aligned for floats, and valid until the channel is next asked for a frame or pumped.
struct Frame {
  FrameType type;
  std::span<const std::byte> payload;
};

inline constexpr size_t kLargestFrame = size_t{64} << 20U;
inline constexpr size_t kFrameHeaderBytes = 8;

/// Never blocks. One thread uses it; another may call `beat`.
class Channel {
 public:
  /// `name` is what errors call the peer.
  Channel(std::unique_ptr<Link> link, std::string name);

  [[nodiscard]] const std::string& name() const { return name_; }
  void rename(std::string name) { name_ = std::move(name); }

  /// Until this is called, frames must be small and nothing is read beyond the first.
  void end_handshake(std::optional<LinkSpeed> emulation);

  /// Queues the frame and writes what the link takes. A broken link shows only in `next` and `check`.
  void send(FrameType type, std::span<const std::byte> payload);
  void send_error(std::string_view message);
  /// Shows the peer that this node lives.
  void beat();

  /// Moves bytes both ways as far as the link allows.
  void pump();
  /// The next frame, if all of it is here. Throws LinkError if it is the peer's error, or if none can come.
  std::optional<Frame> next();
  /// Whether `next` would return a frame, with the same exceptions.
  bool has_frame();
  /// Throws LinkError if the link is broken, with the peer's own words if it left any.
  void check();

  /// Bytes that are queued and not yet written.
  [[nodiscard]] size_t backlog();
  /// How long the link has had nothing to read, as of the last pump.
  [[nodiscard]] Clock::duration silence() const { return last_asked_ - last_heard_; }
  /// What to sleep on; brings `wake_time` forward if the link holds bytes until then.
  [[nodiscard]] pollfd poll_request(Clock::time_point& wake_time);

 private:
  struct Header {
    FrameType type;
    uint32_t size;
  };

  /// Reuses its storage, so that steady traffic allocates nothing.
  struct Queue {
    std::vector<std::byte> storage;
    size_t begin = 0;
    size_t end = 0;

    [[nodiscard]] size_t size() const { return end - begin; }
    std::span<std::byte> bytes() { return std::span(storage).subspan(begin, size()); }
    std::span<std::byte> room(size_t count);
  };

  void write();
  void read();
  [[nodiscard]] Header front_header();
  size_t bytes_missing();
  size_t bytes_to_read();

  std::string name_;
  bool handshaking_ = true;
  Queue inbound_;
  Clock::time_point last_heard_ = Clock::now();
  Clock::time_point last_asked_ = last_heard_;
  std::string read_failure_;

  std::mutex link_mutex_;
  std::unique_ptr<Link> link_;
  Queue outbound_;
  bool write_failed_ = false;
};

}  // namespace dllama
