#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "common/system/clock.h"
#include "common/system/error.h"

namespace dllama {

/// A peer that is lost, silent or failed, as opposed to a fault of this node.
class LinkError : public Error {
 public:
  using Error::Error;
};

/// A byte stream to one peer that never blocks. Both calls return 0 when they would, and throw LinkError once broken.
class Link {
 public:
  virtual ~Link() = default;

  /// The bytes that were not taken must begin the next call.
  virtual size_t write_some(std::span<const std::byte> bytes) = 0;
  virtual size_t read_some(std::span<std::byte> bytes) = 0;

  /// To sleep on with poll().
  [[nodiscard]] virtual int descriptor() = 0;

  /// If the link holds bytes back, when it will give them. The descriptor says nothing about those.
  [[nodiscard]] virtual std::optional<Clock::time_point> held_until() const { return std::nullopt; }
};

}  // namespace dllama
