#include <cstring>

#include "tests/kernels/each_kernel_set.h"

namespace dllama {
namespace {

constexpr size_t kCount = 19 * kBlock;

TEST_EACH_KERNEL_SET(Rowwise);

TEST_P(Rowwise, WeighsAndSumsSquares) {
  const std::vector<float> values = normal_values(kCount, 1, 30);
  const std::vector<float> weights = normal_values(kCount, 2);
  std::vector<float> output(kCount);
  const float sum = kernels_.weigh(values.data(), weights.data(), kCount, output.data());
  double squares = 0;
  for (size_t i = 0; i < kCount; ++i) {
    squares += double{values[i]} * values[i];
    EXPECT_EQ(output[i], values[i] * weights[i]);
  }
  EXPECT_NEAR(sum, squares, 1e-6 * squares);
}

TEST_P(Rowwise, StandardizesValuesFarFromZero) {
  std::vector<float> values = normal_values(kCount, 1);
  for (float& value : values) value += 100;
  const std::vector<float> weights = normal_values(kCount, 2);
  const std::vector<float> bias = normal_values(kCount, 3);
  std::vector<float> output(kCount);
  kernels_.standardize(values.data(), weights.data(), bias.data(), 0.5F, kCount, output.data());
  double mean = 0;
  double variance = 0;
  for (const double value : values) mean += value / kCount;
  for (const double value : values) variance += (value - mean) * (value - mean) / kCount;
  for (size_t i = 0; i < kCount; ++i)
    EXPECT_NEAR(output[i], (values[i] - mean) / std::sqrt(variance + 0.5) * weights[i] + bias[i], 1e-4);
}

TEST_P(Rowwise, BlendsUnfused) {
  const std::vector<float> before = normal_values(kCount, 1);
  const std::vector<float> source = normal_values(kCount, 2);
  std::vector<float> target = before;
  kernels_.blend(target.data(), 0.3F, source.data(), -1.7F, kCount);
  for (size_t i = 0; i < kCount; ++i) EXPECT_EQ(target[i], before[i] * 0.3F + source[i] * -1.7F);
}

TEST_P(Rowwise, Activates) {
  std::vector<float> gate = normal_values(kCount, 1, 6);
  gate[0] = 3e4;
  gate[1] = -3e4;
  const std::vector<float> up = normal_values(kCount, 2);
  std::vector<float> silu = gate;
  std::vector<float> gelu = gate;
  kernels_.activate(curve_of(Activation::Silu), silu.data(), up.data(), kCount);
  kernels_.activate(curve_of(Activation::Gelu), gelu.data(), nullptr, kCount);
  for (size_t i = 0; i < kCount; ++i) {
    const double x = gate[i];
    const double expected = x / (1 + std::exp(-x)) * up[i];
    EXPECT_NEAR(silu[i], expected, 1e-6 * std::abs(expected));
    EXPECT_NEAR(gelu[i], x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))), 1e-6 * std::abs(x));
  }
}

TEST_P(Rowwise, OrderedDotHasTheStatedOrder) {
  const std::vector<float> left = normal_values(kCount, 1);
  const std::vector<float> right = normal_values(kCount, 2);
  std::array<float, kBlock> lanes{};
  for (size_t i = 0; i < kCount; ++i) lanes[i % kBlock] += left[i] * right[i];
  for (size_t half = kBlock / 2; half > 0; half /= 2) {
    for (size_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  EXPECT_EQ(kernels_.ordered_dot(left.data(), right.data(), kCount), lanes[0]);
}

TEST_P(Rowwise, RotatesBothLayouts) {
  const std::vector<float> head = normal_values(kBlock, 1);
  const std::vector<float> turns = normal_values(kBlock, 2);
  for (const bool halves : {false, true}) {
    std::vector<float> output(kBlock);
    kernels_.rotate(head.data(), turns.data(), kBlock, halves ? RopeLayout::Halves : RopeLayout::AdjacentPairs, 2,
                    output.data());
    for (size_t pair = 0; pair < 16; ++pair) {
      const size_t x = halves ? pair : 2 * pair;
      const size_t y = halves ? pair + 16 : x + 1;
      EXPECT_NEAR(output[x], 2 * (head[x] * turns[pair] - head[y] * turns[pair + 16]), 1e-5);
      EXPECT_NEAR(output[y], 2 * (head[x] * turns[pair + 16] + head[y] * turns[pair]), 1e-5);
    }
  }
}

TEST_P(Rowwise, QuantizesToHalfAStep) {
  std::vector<float> values = normal_values(kCount, 1);
  std::fill_n(values.begin(), kBlock, 0.0F);
  std::vector<ActivationBlock> blocks(2 * kCount / kBlock);
  kernels_.quantize(values.data(), kCount, blocks.data(), 2);
  for (size_t i = 0; i < kCount; ++i) {
    const ActivationBlock& block = blocks[i / kBlock * 2];
    EXPECT_LT(block.scale, 5.0 / 120);
    EXPECT_NEAR(block.scale * static_cast<float>(block.values[i % kBlock]), values[i], 0.501 * block.scale);
  }
}

TEST_P(Rowwise, SummarisesBlocks) {
  const std::vector<float> values = normal_values(kCount, 1);
  std::vector<float> maxima(kCount / kBlock);
  std::vector<float> masses(maxima.size());
  kernels_.block_maxima(values.data(), kCount, maxima.data());
  kernels_.block_masses(values.data(), kCount, 5, 2, -0.5, masses.data());
  for (size_t block = 0; block < maxima.size(); ++block) {
    const float* first = &values[block * kBlock];
    double mass = 0;
    for (size_t i = 0; i < kBlock; ++i) mass += first[i] > -0.5 ? std::exp((first[i] - 5.0) * 2) : 0;
    EXPECT_EQ(maxima[block], *std::max_element(first, first + kBlock));
    EXPECT_NEAR(masses[block], mass, 2e-6 * mass);
  }
}

/// Ranks on different hardware must hold the same residual, so this hash is the same on every CPU.
TEST_P(Rowwise, CodesPartialSumsToTheSameBitsEverywhere) {
  std::vector<float> values(200 * kBlock);
  uint32_t state = 1;
  for (size_t i = 0; i < values.size(); ++i) {
    state = state * 1664525 + 1013904223;
    const int exponent = static_cast<int>(i / kBlock % 40) - 45 + (i % 211 == 0 ? 11 : 0);
    values[i] = std::ldexp(static_cast<float>(static_cast<int32_t>(state) >> 8), exponent);
  }
  std::vector<BlockQ80> blocks(values.size() / kBlock);
  std::vector<Outlier> outliers(blocks.size() * kMostOutliersInBlock);
  outliers.resize(kernels_.encode_q80(values.data(), values.size(), blocks.data(), outliers.data()));
  std::vector<float> sums(values.size());
  kernels_.add_q80(blocks.data(), sums.size(), sums.data());
  for (const Outlier& outlier : outliers) sums[outlier.index] += outlier.value;
  uint32_t hash = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_NEAR(sums[i], values[i], 0.501 * to_float(blocks[i / kBlock].scale) + 0x1p-17) << i;
    hash = hash * 31 + std::bit_cast<uint32_t>(sums[i]);
  }
  EXPECT_EQ(outliers.size(), 31);
  EXPECT_EQ(hash, 405066990U);
}

}  // namespace
}  // namespace dllama
