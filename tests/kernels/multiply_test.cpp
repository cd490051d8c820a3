#include <span>

#include "kernels/cpu/packing.h"
#include "tests/kernels/each_kernel_set.h"

namespace dllama {
namespace {

/// 37 rows, so the second panel is mostly padding.
class Matrix {
 public:
  static constexpr size_t kRows = 37;
  static constexpr size_t kStride = 2 * kPanelRows;

  Matrix(WeightType type, std::vector<float> values)
      : type_(type),
        columns_(values.size() / kRows),
        values_(std::move(values)),
        packed_(2 * panel_bytes(type, columns_)) {
    const size_t stride = row_bytes(type, columns_);
    std::vector<std::byte> stored(kRows * stride);
    encode_row(type, values_, stored.data());
    decode_row(type, stored.data(), values_);
    pack_panel(type, {stored.data(), stride, kPanelRows}, columns_, packed_.data());
    pack_panel(type, {&stored[kPanelRows * stride], stride, kRows - kPanelRows}, columns_,
               &packed_[packed_.size() / 2]);
  }

  [[nodiscard]] std::vector<float> times(const KernelSet& kernels, std::span<const float> input) const {
    const size_t rows = input.size() / columns_;
    std::vector<float> output(rows * kStride, NAN);
    kernels.multiply({type_, packed_.data(), 2, columns_, quantized(kernels, input).data(), input.data(), columns_,
                      rows, output.data(), kStride});
    return output;
  }

  /// Checks against sums in double over the activations as the kernel sees them, so only rounding is left.
  void expect_exact(const KernelSet& kernels, std::vector<float> input) const {
    const std::vector<float> output = times(kernels, input);
    const std::vector<ActivationBlock> blocks = quantized(kernels, input);
    for (size_t i = 0; info(type_).quantized && i < input.size(); ++i) {
      const ActivationBlock& block = blocks[i / kBlock];
      input[i] = block.scale * static_cast<float>(block.values[i % kBlock]);
    }
    for (size_t row = 0; row < input.size() / columns_; ++row) {
      for (size_t out = 0; out < kRows; ++out) {
        double sum = 0;
        double magnitude = 0;
        for (size_t k = 0; k < columns_; ++k) {
          sum += double{input[row * columns_ + k]} * values_[out * columns_ + k];
          magnitude += std::abs(input[row * columns_ + k] * values_[out * columns_ + k]);
        }
        // A set whose sums start from a varying number may be off by half a unit in each block.
        const double tolerance = info(type_).quantized ? 1e-3 : 1e-6;
        ASSERT_NEAR(output[row * kStride + out], sum, tolerance * magnitude)
            << info(type_).name << " " << row << "," << out;
      }
      EXPECT_EQ(output[row * kStride + kRows], 0);
    }
  }

 private:
  static std::vector<ActivationBlock> quantized(const KernelSet& kernels, std::span<const float> input) {
    std::vector<ActivationBlock> blocks(input.size() / kBlock);
    kernels.quantize(input.data(), input.size(), blocks.data(), 1);
    return blocks;
  }

  WeightType type_;
  size_t columns_;
  std::vector<float> values_;
  std::vector<std::byte> packed_;
};

constexpr std::array kTypes{WeightType::F32, WeightType::F16, WeightType::BF16, WeightType::Q40, WeightType::Q80};

TEST_EACH_KERNEL_SET(Multiply);

TEST_P(Multiply, AgreesWithDoublePrecision) {
  for (const WeightType type : kTypes) {
    for (const size_t columns : {32, 96, 1632}) {
      const Matrix matrix(type, normal_values(Matrix::kRows * columns, 1));
      for (const size_t rows : {1, 7, 23}) matrix.expect_exact(kernels_, normal_values(rows * columns, 2));
    }
  }
}

TEST_P(Multiply, DoesNotOverflowAtTheExtremes) {
  constexpr size_t kColumns = 64;
  for (const WeightType type : {WeightType::Q40, WeightType::Q80}) {
    // One weight sets the scale, and the others take the code at the far end or the near one.
    std::vector<float> weights(Matrix::kRows * kColumns);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = i % kBlock == 0 || i / kColumns % 2 == 0 ? -1 : 0.99F;
    std::vector<float> input(24 * kColumns);
    for (size_t i = 0; i < input.size(); ++i) input[i] = (i / kColumns >> (i / 16 % 2)) % 2 == 0 ? 5 : -5;
    const Matrix matrix(type, weights);
    matrix.expect_exact(kernels_, input);
    matrix.expect_exact(kernels_, {input.begin(), input.begin() + 4 * kColumns});
  }
}

TEST_P(Multiply, GivesARowTheSameBitsInEveryBatch) {
  constexpr size_t kColumns = 1632;
  constexpr size_t kMostRows = 41;
  const std::vector<float> input = normal_values(kMostRows * kColumns, 3);
  for (const WeightType type : kTypes) {
    const Matrix matrix(type, normal_values(Matrix::kRows * kColumns, 4));
    std::vector<float> alone;
    for (size_t rows = 1; rows <= kMostRows; ++rows) {
      const std::vector<float> last = matrix.times(kernels_, std::span(input).subspan((rows - 1) * kColumns, kColumns));
      alone.insert(alone.end(), last.begin(), last.end());
      if (rows > 13 && rows % 7 != 6) continue;
      ASSERT_EQ(matrix.times(kernels_, std::span(input).first(rows * kColumns)), alone)
          << info(type).name << " " << rows;
    }
  }
}

}  // namespace
}  // namespace dllama
