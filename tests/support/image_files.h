// Made-up images, and PNG and JPEG files of them.
#pragma once

#include <cstdio>
#include <string>
// It needs <cstdio> first.
#include <jpeglib.h>

#include "common/system/bytes.h"
#include "root/vision/image.h"

namespace dllama {

/// tests/data/make_vision.py has the same formula.
Image made_up_image(size_t width, size_t height);

struct PngForm {
  int colour_type;
  int depth = 8;
  bool is_interlaced = false;
  /// Red, green and blue of each entry, and the alphas of the first ones.
  std::vector<uint8_t> palette;
  std::vector<uint8_t> alphas;
  std::string exif;
};

/// `image.pixels` holds the samples of that form, whatever their count for each pixel; those of under 8 bits in a byte.
std::string png_file(const Image& image, const PngForm& form);
std::string png_file(const Image& image);

struct JpegForm {
  J_COLOR_SPACE given = JCS_RGB;
  J_COLOR_SPACE stored = JCS_YCbCr;
  bool is_progressive = false;
  std::string exif;
};

std::string jpeg_file(Image image, const JpegForm& form = {});

}  // namespace dllama
