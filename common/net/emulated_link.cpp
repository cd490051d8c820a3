#include "common/net/emulated_link.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

namespace dllama {
namespace {

/// Precedes each run of bytes on the real link.
struct Stamp {
  Clock::time_point due;
  uint64_t size;
};

constexpr size_t kLargestRun = 64 << 10;

/// Books the shared cable for `duration`, and returns when that booking ends.
Clock::time_point book_cable(Clock::duration duration) {
  static std::mutex mutex;
  static Clock::time_point busy_until;
  const std::lock_guard lock(mutex);
  return busy_until = std::max(busy_until, Clock::now()) + duration;
}

class EmulatedLink : public Link {
 public:
  EmulatedLink(std::unique_ptr<Link> link, LinkSpeed speed) : link_(std::move(link)), speed_(speed) {}

  /// Reports a run as taken only once all of it is out, so that the caller keeps calling until then.
  size_t write_some(std::span<const std::byte> bytes) override {
    if (record_.empty()) {
      const size_t size = std::min(bytes.size(), kLargestRun);
      const Clock::time_point sent = book_cable(to_duration(static_cast<double>(size) / speed_.bytes_per_second));
      const Stamp stamp{sent + to_duration(speed_.delay_seconds), size};
      record_.resize(sizeof stamp + size);
      std::memcpy(record_.data(), &stamp, sizeof stamp);
      std::memcpy(record_.data() + sizeof stamp, bytes.data(), size);
      record_written_ = 0;
    }
    record_written_ += link_->write_some(std::span(record_).subspan(record_written_));
    if (record_written_ < record_.size()) return 0;
    record_.clear();
    return record_written_ - sizeof(Stamp);
  }

  size_t read_some(std::span<std::byte> bytes) override {
    if (stamp_read_ < sizeof stamp_) {
      stamp_read_ += link_->read_some(std::as_writable_bytes(std::span(&stamp_, 1)).subspan(stamp_read_));
    }
    if (stamp_read_ < sizeof stamp_ || Clock::now() < stamp_.due) return 0;
    const size_t count = link_->read_some(bytes.first(std::min<uint64_t>(bytes.size(), stamp_.size)));
    stamp_.size -= count;
    if (stamp_.size == 0) stamp_read_ = 0;
    return count;
  }

  int descriptor() override { return link_->descriptor(); }

  [[nodiscard]] std::optional<Clock::time_point> held_until() const override {
    return stamp_read_ == sizeof stamp_ ? std::optional(stamp_.due) : std::nullopt;
  }

 private:
  std::unique_ptr<Link> link_;
  LinkSpeed speed_;
  std::vector<std::byte> record_;
  size_t record_written_ = 0;
  Stamp stamp_{};
  size_t stamp_read_ = 0;
};

}  // namespace

std::unique_ptr<Link> emulate(std::unique_ptr<Link> link, LinkSpeed speed) {
  return std::make_unique<EmulatedLink>(std::move(link), speed);
}

}  // namespace dllama
