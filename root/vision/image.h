#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace dllama {

inline constexpr size_t kMostPixels = 120'000'000;
inline constexpr size_t kLongestSide = 65'500;
inline constexpr size_t kChannels = 3;

struct Image {
  size_t width = 0;
  size_t height = 0;
  /// [row][column][red, green, blue]
  std::vector<uint8_t> pixels;

  [[nodiscard]] const uint8_t* at(size_t x, size_t y) const { return &pixels[(y * width + x) * kChannels]; }
  [[nodiscard]] uint8_t* at(size_t x, size_t y) { return &pixels[(y * width + x) * kChannels]; }
  bool operator==(const Image&) const = default;
};

/// A JPEG or PNG file, turned upright and with white behind whatever is transparent. Throws Error for another format,
/// a damaged file, or a size past the limits, which is known before anything is decoded.
Image decode_image(std::span<const std::byte> file);

}  // namespace dllama
