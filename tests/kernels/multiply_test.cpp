#include <span>

#include "kernels/packing.h"
#include "tests/kernels/each_kernel_set.h"
#include "tests/support/random_weights.h"

namespace dllama {
namespace {

/// 37 rows, so the second panel is mostly padding.
class Matrix {
 public:
  static constexpr size_t kRows = 37;
  static constexpr size_t kStride = 2 * kPanelRows;

  /// Takes all columns of the stored rows but the first `skipped`.
  Matrix(WeightType type, const std::vector<std::byte>& stored, size_t skipped = 0)
      : type_(type),
        range_{skipped, stored.size() / kRows / info(type).unit_bytes * info(type).unit_columns},
        columns_(range_.size()),
        values_(kRows * columns_),
        packed_(2 * panel_bytes(type, range_)) {
    const size_t stride = stored.size() / kRows;
    const std::byte* first = stored.data() + stored_bytes(type, range_).begin;
    for (size_t row = 0; row < kRows; ++row)
      decode_row(type, first + row * stride, {&values_[row * columns_], columns_}, skipped);
    pack_panel(type, {first, stride, kPanelRows}, range_, packed_.data());
    pack_panel(type, {first + kPanelRows * stride, stride, kRows - kPanelRows}, range_, &packed_[packed_.size() / 2]);
  }

  /// Its columns start within a superblock.
  static Matrix random(WeightType type, size_t columns) {
    const size_t whole = round_up(columns + kBlock, kSuperblock);
    return {type, random_weights(type, kRows * whole, 1), whole - columns};
  }

  /// Of `extras`, only the fields from `accumulate` on count. The output is `start` everywhere beforehand.
  [[nodiscard]] std::vector<float> times(const KernelSet& kernels, std::span<const float> input,
                                         const Product& extras = {}, float start = NAN) const {
    const size_t rows = input.size() / columns_;
    std::vector<float> output(rows * kStride, start);
    kernels.multiply({type_, packed_.data(), 2, range_, quantized(kernels, input).data(), input.data(), columns_, rows,
                      output.data(), kStride, extras.accumulate, extras.factors, extras.bias});
    return output;
  }

  /// Checks against sums in double over the activations as the kernel sees them, so only rounding is left.
  void expect_exact(const KernelSet& kernels, std::vector<float> input) const {
    const std::vector<float> output = times(kernels, input);
    const std::vector<ActivationBlock> blocks = quantized(kernels, input);
    for (size_t i = 0; info(type_).is_quantized() && i < input.size(); ++i) {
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
        const double tolerance = info(type_).is_quantized() ? 1e-3 : 1e-6;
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
  Range range_;
  size_t columns_;
  std::vector<float> values_;
  std::vector<std::byte> packed_;
};

/// Scales of one, and all other bytes alike.
std::vector<std::byte> extreme_unit(WeightType type, uint8_t byte) {
  std::vector unit(info(type).unit_bytes, std::byte{byte});
  const std::array halves{to_half(1), to_half(0.25F)};
  std::memcpy(&unit[scale_offset(type)], halves.data(), info(type).coding.has_minimum ? 4 : 2);
  return unit;
}

TEST_EACH_KERNEL_SET(Multiply);

TEST_P(Multiply, AgreesWithDoublePrecision) {
  for (const WeightType type : kAllTypes) {
    for (const size_t columns : {32, 96, 864}) {
      const Matrix matrix = Matrix::random(type, columns);
      for (const size_t rows : {1, 7, 23}) matrix.expect_exact(kernels_, normal_values(rows * columns, 2));
    }
  }
}

TEST_P(Multiply, DoesNotOverflowAtTheExtremes) {
  constexpr size_t kColumns = kSuperblock;
  for (const WeightType type : kAllTypes) {
    if (!info(type).is_quantized()) continue;
    std::vector<std::byte> weights;
    for (size_t row = 0; row < Matrix::kRows; ++row) {
      const std::vector<std::byte> unit = extreme_unit(type, std::array<uint8_t, 4>{0x80, 0xFF, 0x7F, 0x81}[row % 4]);
      for (size_t column = 0; column < kColumns; column += info(type).unit_columns)
        weights.insert(weights.end(), unit.begin(), unit.end());
    }
    std::vector<float> input(24 * kColumns);
    for (size_t i = 0; i < input.size(); ++i) input[i] = (i / kColumns >> (i / 16 % 2)) % 2 == 0 ? 5 : -5;
    const Matrix matrix(type, weights);
    matrix.expect_exact(kernels_, input);
    matrix.expect_exact(kernels_, {input.begin(), input.begin() + 4 * kColumns});
  }
}

/// Wide enough that a batch unpacks a panel in two pieces, of which only the last may finish the sums.
TEST_P(Multiply, GoesOnFromEarlierSumsThenAppliesFactorsAndBias) {
  constexpr size_t kColumns = 864;
  const std::vector<float> bias = normal_values(Matrix::kStride, 4);
  for (const WeightType type : kAllTypes) {
    const Matrix matrix = Matrix::random(type, kColumns);
    for (const size_t rows : {1, 23}) {
      const std::vector<float> input = normal_values(rows * kColumns, 2);
      const std::vector<float> factors = normal_values(rows, 3);
      std::vector<float> expected = matrix.times(kernels_, input);
      for (size_t i = 0; i < expected.size(); ++i)
        expected[i] = (7 + expected[i]) * factors[i / Matrix::kStride] + bias[i % Matrix::kStride];
      const Product extras{.accumulate = true, .factors = factors.data(), .bias = bias.data()};
      EXPECT_LT(relative_error(matrix.times(kernels_, input, extras, 7), expected), 1e-5)
          << info(type).name << " " << rows;
    }
  }
}

TEST_P(Multiply, GivesARowTheSameBitsInEveryBatch) {
  constexpr size_t kColumns = 864;
  constexpr size_t kMostRows = 27;
  const std::vector<float> input = normal_values(kMostRows * kColumns, 3);
  for (const WeightType type : kAllTypes) {
    const Matrix matrix = Matrix::random(type, kColumns);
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
