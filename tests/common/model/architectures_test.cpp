// Every architecture and weight type against the reference model, alone and split.
#include <algorithm>

#include "kernels/packing.h"
#include "root/cluster/shares.h"
#include "tests/support/reference_model.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

/// Of any position. In a mixture, rounding can swap two experts that nearly tie, which changes that token's logits
/// outright, so there the worst few are left out.
double worst_error(const std::vector<float>& logits, const std::vector<double>& reference, const TestShape& shape) {
  const size_t size = shape.vocabulary;
  std::vector<double> errors;
  for (size_t first = 0; first < reference.size(); first += size) {
    errors.push_back(relative_error(std::span(logits).subspan(first, size), std::span(reference).subspan(first, size)));
  }
  std::ranges::sort(errors, std::greater());
  return errors[shape.experts > 1 ? errors.size() / 20 : 0];
}

class Architectures : public testing::TestWithParam<TestShape> {};

INSTANTIATE_TEST_SUITE_P(Models, Architectures, testing::ValuesIn(kArchitectureShapes),
                         [](const auto& shape) { return fmt::format("{}_{}", shape.param.architecture, shape.index); });

TEST_P(Architectures, AgreeWithTheReferenceAndWithThemselvesInAnyBatch) {
  Model model = make_test_model(GetParam(), WeightType::Q80);
  // Long enough that a window leaves a whole span of attention behind.
  const std::vector<Token> tokens = random_tokens(kSpanPositions + 90, GetParam().vocabulary);
  const std::vector<double> reference = reference_logits(model, tokens);
  Workers workers(0);
  for (const size_t nodes : {1, 3}) {
    // Replies carry the residual's hash, so this shows too that other kernels route and norm with the same bits.
    while (workers.addresses().size() + 1 < nodes) workers.add({"--cache-size", "0", "--kernels", "portable"});
    for (const WeightType type : {WeightType::Q80, WeightType::F32}) {
      model.spec.hold_matrices_as(type);
      const bool exact = type == WeightType::F32;
      TestCluster cluster(model,
                          {workers.addresses(), "even", exact ? ExchangeType::F32 : ExchangeType::Q80, {.threads = 2}});
      const std::vector<float> logits = cluster.logits(tokens, 50);
      EXPECT_LT(worst_error(logits, reference, GetParam()), exact ? 1e-3 : 0.04) << nodes;
      if (!exact) {
        EXPECT_TRUE(cluster.logits(tokens, 1) == logits) << nodes;
      }
    }
  }
}

TEST(WeightTypes, AreCutAnywhereAndKeepAboutTheirSize) {
  const std::vector<Token> tokens = random_tokens(30, kWideShape.vocabulary);
  const Workers workers(2);
  for (const WeightType type : kAllTypes) {
    Model model = make_test_model(kWideShape, type);
    const std::vector<double> reference = reference_logits(model, tokens);
    // Five blocks, then fifteen and four, of a row of three superblocks.
    Plan plan{share_tensors(model.spec, 1, std::vector<Claim>{{5}, {15}, {4}}).value(), 1, ExchangeType::Q80, true};
    ASSERT_EQ(plan.shards[1].hidden, (Range{5, 20}.times(kBlock)));
    const auto error = [&](size_t chunk) {
      return relative_error(
          TestCluster(model, {workers.addresses()}, [&](const Nodes&) { return plan; }).logits(tokens, chunk),
          reference);
    };
    EXPECT_LT(error(30), 0.03) << info(type).name;
    EXPECT_EQ(error(1), error(30)) << info(type).name;
    EXPECT_LE(panel_bytes(type, {0, kSuperblock}), 1.04 * kPanelRows * row_bytes(type, kSuperblock)) << info(type).name;
    model.spec.hold_matrices_as(WeightType::F32);
    EXPECT_LT(error(30), 0.03) << info(type).name;
  }
}

}  // namespace
}  // namespace dllama
