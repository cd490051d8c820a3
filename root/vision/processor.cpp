#include "root/vision/processor.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "common/system/error.h"

namespace dllama {
namespace {

constexpr size_t kLongestEdge = 4096;
constexpr size_t kMostTilesPerSide = 16;

Tile make_tile(Image image, size_t rows) {
  const uint64_t key = XXH3_64bits(image.pixels.data(), image.pixels.size());
  return {std::move(image), key, rows};
}

Image square_at(const Image& image, size_t left, size_t top, size_t side) {
  Image square{side, side, std::vector<uint8_t>(side * side * kChannels)};
  for (size_t y = 0; y < side; ++y) std::copy_n(image.at(left, top + y), side * kChannels, square.at(0, y));
  return square;
}

Image llava_square(const Image& image, const Processor& processor) {
  const size_t shorter = std::min(image.width, image.height);
  const size_t longer = std::max(image.width, image.height);
  const bool pads = processor.framing == Framing::Pad;
  const auto scaling = [&](size_t size) {
    const size_t resized = pads ? processor.edge : processor.edge * size / shorter;
    return Scaling{pads ? longer : size, resized, Range{0, processor.side}.plus((resized - processor.side) / 2)};
  };
  Colour background{};
  std::ranges::transform(processor.mean, background.begin(),
                         [](double mean) { return static_cast<uint8_t>(mean * 255); });
  return resize(image, scaling(image.width), scaling(image.height), processor.filter, background);
}

/// Gives the longer edge that length, and the other its share, rounded up to a multiple. The share is worked out in
/// the steps that transformers takes, since a last bit can add a row of tiles.
Image with_longer_edge(const Image& image, size_t edge, size_t multiple, size_t least, Filter filter) {
  const double ratio = static_cast<double>(image.width) / static_cast<double>(image.height);
  const auto rounded = [&](double share) { return std::max(least, round_up(static_cast<size_t>(share), multiple)); };
  const auto length = static_cast<double>(edge);
  return image.width >= image.height ? resize(image, edge, rounded(length / ratio), filter)
                                     : resize(image, rounded(length * ratio), edge, filter);
}

}  // namespace

void Processor::validate() const {
  if (side == 0 || edge == 0 || std::max(side, edge) > kLongestEdge || edge > kMostTilesPerSide * side ||
      (is_llava() && edge < side)) {
    throw Error("images cannot be resized to {} pixels for tiles of {}", edge, side);
  }
  for (size_t channel = 0; channel < kChannels; ++channel) {
    if (!(mean[channel] >= 0 && mean[channel] <= 1 && deviation[channel] > 0)) {
      throw Error("images cannot be normalised by a mean of {} and a deviation of {}", mean[channel],
                  deviation[channel]);
    }
  }
}

PreparedImage Processor::cut(const Image& image, size_t rows_per_tile) const {
  PreparedImage prepared;
  const auto add = [&](std::string markers, Image square) {
    if (!markers.empty()) prepared.pieces.emplace_back(std::move(markers));
    prepared.pieces.emplace_back(make_tile(std::move(square), rows_per_tile));
  };
  if (is_llava()) {
    add("", llava_square(image, *this));
    return prepared;
  }

  const std::string fence = "<fake_token_around_image>";
  Image whole = with_longer_edge(image, edge, 2, 1, filter);
  const bool splits = framing == Framing::Split && std::max(whole.width, whole.height) > side;
  if (splits) {
    whole = with_longer_edge(whole, round_up(std::max(whole.width, whole.height), side), side, side, filter);
    for (size_t row = 0; row < whole.height / side; ++row) {
      for (size_t column = 0; column < whole.width / side; ++column) {
        add(fmt::format("{}{}<row_{}_col_{}>", row > 0 && column == 0 ? "\n" : "", fence, row + 1, column + 1),
            square_at(whole, column * side, row * side, side));
      }
    }
  }
  add((splits ? "\n\n" : "") + fence + "<global-img>", resize(whole, side, side, filter));
  prepared.pieces.emplace_back(fence);
  return prepared;
}

}  // namespace dllama
