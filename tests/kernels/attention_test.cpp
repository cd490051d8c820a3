#include "tests/kernels/each_kernel_set.h"

namespace dllama {
namespace {

TEST_EACH_KERNEL_SET(Attend);

TEST_P(Attend, AgreesWithDoublePrecisionAndHidesOtherPositions) {
  const std::vector<Visible> visible{{0, 1},   {0, 2},    {0, 15},    {3, 17},   {16, 64},
                                     {64, 65}, {65, 130}, {100, 255}, {255, 256}};
  for (const size_t size : {32, 96, 128}) {
    const std::vector<float> keys = normal_values(kSpanPositions * size, 1);
    const std::vector<float> values = normal_values(kSpanPositions * size, 2);
    const std::vector<float> queries = normal_values(visible.size() * size, 3, 0.3F);
    std::vector<std::vector<Half>> pages(kSpanPages, std::vector<Half>(2 * kPagePositions * size));
    for (size_t at = 0; at < kSpanPositions; ++at) {
      kernels_.store_position(&keys[at * size], &values[at * size], size, at % kPagePositions,
                              pages[at / kPagePositions].data());
    }
    std::vector<float> scores(visible.size() * kSpanPositions, NAN);
    std::vector<float> output(queries.size(), NAN);
    std::vector<SoftmaxPart> parts(visible.size());
    kernels_.attend({{pages[0].data(), pages[1].data(), pages[2].data(), pages[3].data()},
                     pages[0].data(),
                     size,
                     visible.size(),
                     queries.data(),
                     visible.data(),
                     scores.data(),
                     output.data(),
                     parts.data()});

    for (size_t query = 0; query < visible.size(); ++query) {
      std::vector<double> expected(size);
      double total = 0;
      for (size_t at = visible[query].begin; at < visible[query].end; ++at) {
        double score = 0;
        for (size_t i = 0; i < size; ++i)
          score += double{queries[query * size + i]} * to_float(to_half(keys[at * size + i]));
        const double weight = std::exp(score - parts[query].maximum);
        total += weight;
        for (size_t i = 0; i < size; ++i) expected[i] += weight * to_float(to_half(values[at * size + i]));
      }
      EXPECT_NEAR(parts[query].sum, total, 2e-5 * total);
      EXPECT_LT(relative_error(std::vector(&output[query * size], &output[query * size] + size), expected), 2e-5);
    }
  }
}

TEST_P(Attend, KeepsTheCacheFinite) {
  std::vector<float> row(kBlock, 1e9F);
  row[1] = -INFINITY;
  row[2] = NAN;
  std::vector<Half> page(2 * kPagePositions * kBlock);
  EXPECT_FALSE(kernels_.store_position(row.data(), row.data(), kBlock, 0, page.data()));
  EXPECT_EQ(to_float(page[0]), kLargestHalf);
  EXPECT_EQ(to_float(page[kPagePositions]), -kLargestHalf);
  EXPECT_TRUE(std::ranges::all_of(page, [](Half half) { return std::isfinite(to_float(half)); }));
}

}  // namespace
}  // namespace dllama
