#include "root/vision/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace dllama {
namespace {

/// Pillow's weights have 22 binary places. Doubles hold every sum of them exactly, and unlike 32-bit integers they
/// multiply in the vector registers of every CPU.
constexpr double kWeightUnit = 1 << 22;

/// Rows that are resampled side by side.
constexpr size_t kStrip = 4;
constexpr size_t kLanes = kStrip * kChannels;
using Pair = double __attribute__((vector_size(16)));
using Lanes = std::array<Pair, kLanes / 2>;

/// Looking a byte up is quicker than converting it.
constexpr std::array<double, 256> kByteValues = [] {
  std::array<double, 256> values{};
  std::ranges::iota(values, 0);
  return values;
}();

double reach_of(Filter filter) { return filter == Filter::Lanczos ? 3 : filter == Filter::Bicubic ? 2 : 1; }

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double weight_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= reach_of(filter)) return 0;
  if (filter == Filter::Lanczos) return sinc(x) * sinc(x / 3);
  if (filter == Filter::Bilinear) return 1 - x;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

/// How one pixel of the result is made.
struct Taps {
  size_t first = 0;
  std::vector<double> weights;
  /// The share of the canvas around the image, and a half for rounding.
  Lanes start{};
};

Taps taps_for(size_t index, size_t size, const Scaling& scaling, Filter filter, Colour background) {
  const double scale = static_cast<double>(scaling.canvas) / static_cast<double>(scaling.resized);
  const double stretch = std::max(scale, 1.0);
  const double centre = (static_cast<double>(index) + 0.5) * scale;
  const auto bound = [&](double offset) {
    return std::min(static_cast<size_t>(std::max(0.0, centre + offset + 0.5)), scaling.canvas);
  };
  const Range seen{bound(-reach_of(filter) * stretch), bound(reach_of(filter) * stretch)};
  std::vector<double> weights(seen.size());
  for (size_t i = 0; i < seen.size(); ++i) {
    weights[i] = weight_at(filter, (static_cast<double>(seen.begin + i) - centre + 0.5) * (1 / stretch));
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const Range image = Range{0, size}.plus((scaling.canvas - size) / 2);
  Taps taps{std::clamp(seen.begin, image.begin, image.end) - image.begin};
  double outside = 0;
  for (size_t i = 0; i < seen.size(); ++i) {
    const double weight = std::round(weights[i] / total * kWeightUnit) / kWeightUnit;
    if (image.contains(seen.begin + i)) {
      taps.weights.push_back(weight);
    } else {
      outside += weight;
    }
  }
  for (size_t lane = 0; lane < kLanes; ++lane)
    taps.start[lane / 2][lane % 2] = 0.5 + outside * background[lane % kChannels];
  return taps;
}

/// Writes kLanes bytes.
void apply(const Taps& taps, const Lanes* columns, uint8_t* target) {
  Lanes sums = taps.start;
  const Lanes* column = columns + taps.first;
  for (const double weight : taps.weights) {
#pragma GCC unroll 6
    for (size_t pair = 0; pair < sums.size(); ++pair) sums[pair] += weight * (*column)[pair];
    ++column;
  }
#pragma GCC unroll 12
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const auto value = static_cast<int>(sums[lane / 2][lane % 2]);
    target[lane] = static_cast<uint8_t>(std::min(std::max(value, 0), 255));
  }
}

/// Resamples each row into a column of the result, so that the same pass serves for either axis.
Image resample_and_transpose(const Image& image, const Scaling& scaling, Filter filter, Colour background) {
  std::vector<Taps> taps;
  for (size_t index = scaling.kept.begin; index < scaling.kept.end; ++index) {
    taps.push_back(taps_for(index, image.width, scaling, filter, background));
  }
  Image result{image.height, taps.size(), std::vector<uint8_t>(image.height * taps.size() * kChannels)};
  std::vector<Lanes> columns(image.width);
  for (size_t top = 0; top < image.height; top += kStrip) {
    const size_t rows = std::min(kStrip, image.height - top);
    std::array<const uint8_t*, kStrip> sources{};
    for (size_t row = 0; row < kStrip; ++row) sources[row] = image.at(0, top + std::min(row, rows - 1));
    for (size_t x = 0; x < image.width; ++x) {
#pragma GCC unroll 12
      for (size_t lane = 0; lane < kLanes; ++lane) {
        columns[x][lane / 2][lane % 2] = kByteValues[sources[lane / kChannels][x * kChannels + lane % kChannels]];
      }
    }
    for (size_t x = 0; x < taps.size(); ++x) {
      uint8_t spare[kLanes];
      apply(taps[x], columns.data(), rows == kStrip ? result.at(top, x) : spare);
      if (rows < kStrip) std::copy_n(spare, rows * kChannels, result.at(top, x));
    }
  }
  return result;
}

Image transposed(const Image& image) {
  return resample_and_transpose(image, {image.width, image.width, {0, image.width}}, Filter::Bilinear, {});
}

/// In pixels; 0 for an axis that grows.
size_t loss_of(const Scaling& scaling) { return scaling.canvas - std::min(scaling.canvas, scaling.resized); }

}  // namespace

Image resize(const Image& image, const Scaling& across, const Scaling& down, Filter filter, Colour background) {
  const auto pass = [&](const Image& source, const Scaling& scaling) {
    return resample_and_transpose(source, scaling, filter, background);
  };
  // Each pass rounds, so their order shows. This is Pillow's rule for it.
  if (loss_of(down) <= 2 * loss_of(across)) return pass(pass(image, across), down);
  return transposed(pass(pass(transposed(image), down), across));
}

Image resize(const Image& image, size_t width, size_t height, Filter filter) {
  if (width == image.width && height == image.height) return image;
  return resize(image, {image.width, width, {0, width}}, {image.height, height, {0, height}}, filter, {});
}

}  // namespace dllama
