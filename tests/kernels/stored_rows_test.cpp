#include "kernels/stored_rows.h"

#include <gtest/gtest.h>

#include <cstring>

#include "tests/support/numbers.h"

namespace dllama {
namespace {

TEST(HalfFloats, SurviveARoundTripAndRoundTiesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const auto half = static_cast<Half>(bits);
    const auto next = static_cast<Half>(bits + 1);
    ASSERT_EQ(to_half(to_float(half)), half);
    ASSERT_EQ(to_half((to_float(half) + to_float(next)) / 2), bits % 2 == 0 ? half : next);
  }
  EXPECT_EQ(to_float(Half{0xC100}), -2.5F);
  EXPECT_EQ(to_float(Half{1}), 0x1p-24F);
  EXPECT_EQ(to_float(to_half(1e6F)), INFINITY);
  EXPECT_TRUE(std::isnan(to_float(to_half(NAN))));
}

TEST(StoredRows, EachTypeKeepsItsPrecision) {
  const std::vector<float> values = normal_values(50 * kBlock, 1);
  for (const auto& [type, tolerance] : {std::pair{WeightType::F32, 1e-12},
                                        {WeightType::F16, 3e-4},
                                        {WeightType::BF16, 2e-3},
                                        {WeightType::Q80, 6e-3},
                                        {WeightType::Q40, 0.09}}) {
    std::vector<std::byte> stored(row_bytes(type, values.size()));
    convert_row(WeightType::F32, reinterpret_cast<const std::byte*>(values.data()), type, stored.data(),
                {0, values.size()});
    std::vector<float> decoded(values.size());
    decode_row(type, stored.data(), decoded);
    EXPECT_LT(relative_error(decoded, values), tolerance) << info(type).name;
  }
}

}  // namespace
}  // namespace dllama
