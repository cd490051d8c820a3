#include "common/net/channel.h"

#include <algorithm>
#include <cstring>

#include "common/system/bytes.h"
#include "kernels/weight_type.h"

namespace dllama {
namespace {

constexpr size_t kLargestHandshake = 4096;
constexpr size_t kReadAhead = size_t{2} << 20U;
constexpr size_t kSmallestRead = size_t{64} << 10U;

size_t framed_size(size_t payload) { return kFrameHeaderBytes + round_up(payload, 4); }

}  // namespace

std::span<std::byte> Channel::Queue::room(size_t count) {
  // Moving only when as much was consumed as is left keeps the copying linear.
  if (begin > 0 && (size() == 0 || (end + count > storage.size() && begin >= size()))) {
    std::memmove(storage.data(), storage.data() + begin, size());
    end = size();
    begin = 0;
  }
  if (end + count > storage.size()) storage.resize(end + count);
  return std::span(storage).subspan(end, count);
}

Channel::Channel(std::unique_ptr<Link> link, std::string name) : name_(std::move(name)), link_(std::move(link)) {}

void Channel::end_handshake(std::optional<LinkSpeed> emulation) {
  const std::lock_guard lock(link_mutex_);
  handshaking_ = false;
  if (emulation) link_ = emulate(std::move(link_), *emulation);
}

void Channel::send(FrameType type, std::span<const std::byte> payload) {
  if (payload.size() > kLargestFrame) throw Error("a message of {} bytes for {} is too large", payload.size(), name_);
  const std::lock_guard lock(link_mutex_);
  const Header header{type, static_cast<uint32_t>(payload.size())};
  const std::span<std::byte> frame = outbound_.room(framed_size(payload.size()));
  std::memcpy(frame.data(), &header, sizeof header);
  std::fill(std::ranges::copy(payload, frame.begin() + sizeof header).out, frame.end(), std::byte{0});
  outbound_.end += frame.size();
  write();
}

void Channel::send_error(std::string_view message) {
  send(FrameType::Error, bytes_of(message.substr(0, kLargestHandshake)));
}

void Channel::beat() {
  if (backlog() == 0) return send(FrameType::Heartbeat, {});
  const std::lock_guard lock(link_mutex_);
  write();
}

void Channel::pump() {
  const std::lock_guard lock(link_mutex_);
  write();
  read();
}

void Channel::write() {
  try {
    while (outbound_.size() > 0 && !write_failed_) {
      const size_t count = link_->write_some(outbound_.bytes());
      if (count == 0) return;
      outbound_.begin += count;
    }
  } catch (const LinkError&) {
    write_failed_ = true;  // reading finds the cause, after any last words of the peer
  }
  outbound_.begin = outbound_.end;
}

void Channel::read() {
  try {
    while (const size_t wanted = bytes_to_read()) {
      const size_t count = link_->read_some(inbound_.room(wanted));
      last_asked_ = Clock::now();
      if (count == 0) return;
      inbound_.end += count;
      last_heard_ = last_asked_;
      if (count < wanted && bytes_missing() == 0) return;
    }
  } catch (const LinkError& failure) {
    read_failure_ = failure.what();
  }
}

Channel::Header Channel::front_header() {
  Header header;
  std::memcpy(&header, inbound_.bytes().data(), sizeof header);
  return header;
}

/// What the first frame lacks, after dropping heartbeats. A bad header ends the link.
size_t Channel::bytes_missing() {
  while (inbound_.size() >= kFrameHeaderBytes) {
    const Header header = front_header();
    if (header.type < FrameType::Hello || header.type > FrameType::Reply ||
        header.size > (handshaking_ ? kLargestHandshake : kLargestFrame)) {
      read_failure_ = "does not speak dllama's protocol";
      return kFrameHeaderBytes;
    }
    const size_t size = framed_size(header.size);
    if (inbound_.size() < size) return size - inbound_.size();
    if (header.type != FrameType::Heartbeat || handshaking_) return 0;
    inbound_.begin += size;
  }
  return kFrameHeaderBytes - inbound_.size();
}

size_t Channel::bytes_to_read() {
  const size_t missing = bytes_missing();
  if (!read_failure_.empty()) return 0;
  if (handshaking_) return missing;
  return missing > 0 || inbound_.size() < kReadAhead ? std::clamp(missing, kSmallestRead, kReadAhead) : 0;
}

bool Channel::has_frame() {
  if (bytes_missing() > 0) pump();
  if (bytes_missing() > 0) {
    if (!read_failure_.empty()) throw LinkError("{} {}", name_, read_failure_);
    return false;
  }
  if (const Header header = front_header(); header.type == FrameType::Error) {
    const char* message = reinterpret_cast<const char*>(inbound_.bytes().data()) + kFrameHeaderBytes;
    throw LinkError("{}: {}", name_, std::string_view(message, header.size));
  }
  return true;
}

std::optional<Frame> Channel::next() {
  if (!has_frame()) return std::nullopt;
  const Header header = front_header();
  const Frame frame{header.type, inbound_.bytes().subspan(kFrameHeaderBytes, header.size)};
  inbound_.begin += framed_size(header.size);
  return frame;
}

void Channel::check() {
  if (read_failure_.empty()) return;
  while (next()) {
  }
}

size_t Channel::backlog() {
  const std::lock_guard lock(link_mutex_);
  return outbound_.size();
}

pollfd Channel::poll_request(Clock::time_point& wake_time) {
  const std::lock_guard lock(link_mutex_);
  const bool reading = bytes_to_read() > 0;
  const std::optional<Clock::time_point> held_until = link_->held_until();
  if (reading && held_until) wake_time = std::min(wake_time, *held_until);
  const int events = (reading && !held_until ? POLLIN : 0) | (outbound_.size() > 0 ? POLLOUT : 0);
  return {events != 0 ? link_->descriptor() : -1, static_cast<short>(events), 0};
}

}  // namespace dllama
