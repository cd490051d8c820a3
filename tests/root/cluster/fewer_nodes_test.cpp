#include "root/cluster/fewer_nodes.h"

#include <gtest/gtest.h>

#include "root/files/random_model.h"

namespace dllama {
namespace {

TEST(FewerNodes, KeepsTheWorkersThatHelpOrThatTheModelNeeds) {
  const auto node = [](double speed, uint64_t gigabytes, double delay) {
    const NodeSpeed speeds{speed * 10e9, speed * 100e9};
    return SurveyedNode{"n", gigabytes << 30U, speeds, speeds, {delay, 125e6}};
  };
  const auto kept = [](const Survey& survey) { return helpful_ranks(spec_of_shape("llama-8b"), {{}, 4096}, survey); };
  using Ranks = std::vector<size_t>;
  EXPECT_EQ(kept({node(1, 16, 0), node(1, 16, 20e-3), node(1, 16, 1e-4), node(0.001, 16, 1e-4)}), (Ranks{0, 2}));
  EXPECT_EQ(kept({node(1, 3, 0), node(0.5, 16, 20e-3)}), (Ranks{0, 1}));

  Survey many(kMostRanks, node(1, 16, 20e-3));
  many[7] = many[40] = node(1, 16, 1e-4);
  EXPECT_EQ(kept(many), (Ranks{0, 7, 40}));
}

}  // namespace
}  // namespace dllama
