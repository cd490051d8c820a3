// A slower network for benchmarks whose nodes share one machine, and so one clock.
#pragma once

#include <memory>

#include "common/net/link.h"

namespace dllama {

struct LinkSpeed {
  /// One way.
  double delay_seconds = 0;
  double bytes_per_second = 0;
};

/// Delivers each write after the delay plus its bytes over the rate. All of a process's links share that rate, as they
/// would share one cable. Both ends must be wrapped at the same point of the stream.
std::unique_ptr<Link> emulate(std::unique_ptr<Link> link, LinkSpeed speed);

}  // namespace dllama
