#include "root/vision/codecs.h"

#include <cstdio>

#include "common/system/error.h"

namespace dllama {

Image start_image(size_t width, size_t height, size_t channels) {
  if (width > kLongestSide || height > kLongestSide || width * height > kMostPixels) {
    throw Error("the image has {} x {} pixels; the limit is {} megapixels, and {} pixels a side", width, height,
                kMostPixels / 1'000'000, kLongestSide);
  }
  Image image{width, height};
  image.pixels.reserve(width * height * channels);
  return image;
}

void Escape::guard(const char* format, FunctionRef<void()> calls) {
  if (setjmp(target_) != 0) throw Error("cannot decode the {} image: {}", format, static_cast<const char*>(reason_));
  calls();
}

void Escape::fail(const char* reason) {
  std::snprintf(reason_, sizeof reason_, "%s", reason);
  std::longjmp(target_, 1);
}

}  // namespace dllama
