// Resizing with antialiasing, to the same bytes as Pillow 13, which the models' own processors use.
#pragma once

#include <array>

#include "kernels/range.h"
#include "root/vision/image.h"

namespace dllama {

enum class Filter : uint8_t { Lanczos, Bilinear, Bicubic };

using Colour = std::array<uint8_t, kChannels>;

/// What happens along one axis: the image is centred on a canvas, the canvas is resized, and a part of it is kept.
/// Neither the canvas nor the rest is ever made, so the cost stays that of the image and the result.
struct Scaling {
  size_t canvas;
  size_t resized;
  Range kept;
};

Image resize(const Image& image, const Scaling& across, const Scaling& down, Filter filter, Colour background);
Image resize(const Image& image, size_t width, size_t height, Filter filter);

}  // namespace dllama
