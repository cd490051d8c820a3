// How a model wants an image cut into tiles, and which markers it wants around them.
#pragma once

#include "root/vision/resize.h"
#include "root/vision/vision.h"

namespace dllama {

enum class Framing : uint8_t {
  /// LLaVA's two: the centre square, or the whole image on a square of the mean colour.
  Crop,
  Pad,
  /// Idefics3's two: the image stretched to one square, or to a grid of them with such a square after it.
  Stretch,
  Split,
};

struct Processor {
  Framing framing = Framing::Crop;
  Filter filter = Filter::Bicubic;
  /// A tile's, in pixels.
  size_t side = 0;
  /// What the image is resized to first: its shorter edge for LLaVA, and its longer one for Idefics3.
  size_t edge = 0;
  /// Of each channel, on a scale from 0 to 1.
  std::array<double, kChannels> mean{};
  std::array<double, kChannels> deviation{};

  [[nodiscard]] bool is_llava() const { return framing == Framing::Crop || framing == Framing::Pad; }

  /// Throws Error unless the settings are within the limits and fit together.
  void validate() const;

  [[nodiscard]] PreparedImage cut(const Image& image, size_t rows_per_tile) const;
};

}  // namespace dllama
