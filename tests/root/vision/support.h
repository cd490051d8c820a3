// Images and vision models made from formulas, which tests/data/make_vision.py shares.
#pragma once

#include <cstdio>
#include <nlohmann/json_fwd.hpp>
#include <string>
// It needs <cstdio> first.
#include <jpeglib.h>

#include "root/vision/image.h"
#include "tests/support/model_writers.h"

namespace dllama {

/// Of the rows that the small towers give.
inline constexpr size_t kRecordedWidth = 128;

/// One entry of vision.json.
nlohmann::json recorded_vision(const std::string& name);
/// The relative error of a tile's rows, at the places that were recorded.
double sampled_error(std::span<const float> rows, const std::vector<float>& expected);

Image made_up_image(size_t width, size_t height);
uint32_t checksum(std::span<const std::byte> bytes);

inline std::span<const std::byte> bytes_of(const std::string& file) { return std::as_bytes(std::span(file)); }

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

/// Writes model.safetensors, with `prefix` before each name.
void write_made_up_weights(const nlohmann::json& shapes, const std::string& prefix, const Path& folder);
/// The tower and projector of a recorded case, without a language model.
void write_vision_folder(const nlohmann::json& recorded, const Path& folder);
/// As llama.cpp's converters make it. The older ones swap the names of the feed-forward matrices.
GgufDraft mmproj_draft(const nlohmann::json& recorded, bool is_older);

}  // namespace dllama
