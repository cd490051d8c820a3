// What decode_image needs of each file format.
#pragma once

#include <csetjmp>

#include "common/system/function_ref.h"
#include "root/vision/image.h"

namespace dllama {

/// An image as it lies in its file.
struct StoredImage {
  Image image;
  /// From the TIFF header on; empty if there is none.
  std::vector<uint8_t> exif;
};

/// What precedes the TIFF header in a JPEG file.
inline constexpr uint8_t kExifPrefix[]{'E', 'x', 'i', 'f', 0, 0};

StoredImage decode_jpeg(std::span<const std::byte> file);
StoredImage decode_png(std::span<const std::byte> file);

/// Throws Error if the size is past the limits. The pixels are reserved, to be added as the file proves to hold them.
Image start_image(size_t width, size_t height, size_t channels);

/// Turns pixels of four channels into RGB in place. `mix` takes one of the first three channels and the fourth.
template <class Mix>
void merge_fourth_channel(Image& image, Mix mix) {
  const size_t count = image.width * image.height;
  uint8_t* values = image.pixels.data();
  for (size_t pixel = 0; pixel < count; ++pixel) {
    const int fourth = values[4 * pixel + kChannels];
    for (size_t channel = 0; channel < kChannels; ++channel) {
      values[kChannels * pixel + channel] = static_cast<uint8_t>(mix(values[4 * pixel + channel], fourth));
    }
  }
  image.pixels.resize(count * kChannels);
}

/// Carries a failure out of a C library, whose error handlers must not return and whose frames may not unwind.
class Escape {
 public:
  static constexpr const char* kCutShort = "the file is cut short";

  /// Throws Error if `calls` ends in `fail`. That runs no destructors, so `calls` may own nothing.
  void guard(const char* format, FunctionRef<void()> calls);
  [[noreturn]] void fail(const char* reason);

 private:
  std::jmp_buf target_{};
  char reason_[256]{};
};

}  // namespace dllama
