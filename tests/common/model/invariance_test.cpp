// A token's logits depend on the model, the plan and the kernels, and on nothing else. Checked bit for bit.
#include "kernels/cpu/dispatch.h"
#include "tests/support/reference_model.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

class Invariance : public testing::Test {
 protected:
  const Model model_ = make_test_model(kSmallShape, WeightType::Q40);
  /// Long enough for three spans of attention.
  const std::vector<Token> tokens_ = random_tokens(2 * kSpanPositions + 21, kSmallShape.vocabulary);

  [[nodiscard]] std::vector<float> rows_of(const std::vector<float>& logits, Range rows) const {
    const Range values = rows.times(model_.spec.vocabulary);
    return {logits.data() + values.begin, logits.data() + values.end};
  }
};

TEST_F(Invariance, OverThreadsAndChunkSizes) {
  const std::vector<double> reference = reference_logits(model_, tokens_);
  for (const KernelSet* kernels : usable_kernel_sets()) {
    const std::vector<float> expected = TestCluster(model_, {.root = {kernels->name, 1}}).logits(tokens_, 1);
    EXPECT_LT(relative_error(expected, reference), 0.02) << kernels->name;
    for (const auto& [threads, chunk] : {std::pair{2, 1}, {3, 5}, {1, 64}, {7, 23}}) {
      TestCluster cluster(model_, {.root = {kernels->name, static_cast<size_t>(threads)}});
      EXPECT_TRUE(cluster.logits(tokens_, chunk) == expected) << kernels->name << " " << threads << " " << chunk;
    }
  }
}

/// Single rows go all-to-all, and batches by reduce-scatter and in halves.
TEST_F(Invariance, OverChunkSizesOnAnyNumberOfNodes) {
  const std::span tokens = std::span(tokens_).first(130);
  Workers workers(0);
  for (size_t nodes = 2; nodes <= 5; ++nodes) {
    workers.add({});
    TestCluster cluster(model_, {workers.addresses()});
    const std::vector<float> expected = cluster.logits(tokens, 1);
    EXPECT_TRUE(cluster.logits(tokens, 64) == expected) << nodes;
    std::vector queries{cluster.whole_row()};
    EXPECT_EQ(logits_of(Sequence(*cluster).append(tokens, queries)), rows_of(expected, {129, 130})) << nodes;
  }
}

TEST_F(Invariance, ASplitByLayersGivesTheBitsOfOneNode) {
  const Workers workers(1);
  EXPECT_TRUE(TestCluster(model_, {workers.addresses(), "layers:even"}).logits(tokens_) ==
              TestCluster(model_, {}).logits(tokens_));
}

TEST_F(Invariance, OverOtherSequencesSharedPrefixesAndRollback) {
  const Workers workers(1);
  TestCluster cluster(model_, {workers.addresses()});
  const std::vector<Token> first(tokens_.begin(), tokens_.begin() + 80);
  std::vector<Token> second = first;
  std::copy_n(tokens_.begin() + 200, 16, second.begin() + 64);
  const std::vector<float> first_alone = cluster.logits(first);
  const std::vector<float> second_alone = cluster.logits(second);

  // The shared page 9 gets the prefix, and page 3 some rows that are then rolled back.
  cluster->submit({{{0, 100, 0, {9, 3}}}}, {{tokens_.begin(), tokens_.begin() + 100}});
  Step both{{{64, 16, 2, {9, 5}}, {70, 10, 3, {9, 3}}}};
  for (size_t row = 0; row < 5; ++row) both.queries.push_back(cluster.whole_row(row));
  std::vector<Token> rows(second.begin() + 64, second.end());
  rows.insert(rows.end(), first.begin() + 70, first.end());
  cluster->submit(both, {rows});
  EXPECT_TRUE(cluster->collect().empty());
  const std::vector<float> together = logits_of(cluster->collect());
  EXPECT_EQ(rows_of(together, {0, 2}), rows_of(second_alone, {78, 80}));
  EXPECT_EQ(rows_of(together, {2, 5}), rows_of(first_alone, {77, 80}));
}

}  // namespace
}  // namespace dllama
