// What the server takes at most. docs/api.md states each of these.
#pragma once

#include <cstddef>

namespace dllama {

inline constexpr unsigned kMostConnections = 256;
inline constexpr unsigned kIdleSeconds = 60;
inline constexpr size_t kMostHeaderBytes = size_t{64} << 10U;
inline constexpr size_t kMostBodyBytes = size_t{64} << 20U;
/// Of all connections together.
inline constexpr size_t kMostBufferedBytes = 4 * kMostBodyBytes;
/// Those that run and those that wait.
inline constexpr size_t kMostRequests = 128;

inline constexpr size_t kDeepestJson = 100;
inline constexpr size_t kMostJsonValues = 300'000;
inline constexpr size_t kMostJsonKeys = 1024;

inline constexpr size_t kMostMessages = 4096;
inline constexpr size_t kMostImages = 32;
inline constexpr size_t kMostStops = 32;
inline constexpr size_t kLongestStop = 1024;
inline constexpr size_t kMostTopLogprobs = 20;

}  // namespace dllama
