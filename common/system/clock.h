#pragma once

#include <chrono>

namespace dllama {

using Clock = std::chrono::steady_clock;

inline double to_seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }
inline double seconds_since(Clock::time_point start) { return to_seconds(Clock::now() - start); }

inline Clock::duration to_duration(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

}  // namespace dllama
