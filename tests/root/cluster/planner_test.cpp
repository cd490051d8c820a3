#include "root/cluster/planner.h"

#include <random>

#include "common/model/footprint.h"
#include "root/cluster/cost_model.h"
#include "root/cluster/fewer_nodes.h"
#include "root/cluster/shares.h"
#include "root/files/random_model.h"
#include "tests/support/errors.h"

namespace dllama {
namespace {

constexpr uint64_t kGigabyte = uint64_t{1} << 30U;
constexpr LinkSpeed kGigabit{100e-6, 125e6};

ModelSpec spec_of(size_t width, size_t hidden, size_t layers, size_t heads, size_t kv_heads, size_t vocabulary) {
  ModelSpec spec{width, hidden, layers, heads, kv_heads, 128, vocabulary, 8192};
  spec.hold_matrices_as(WeightType::Q40);
  return spec;
}

SurveyedNode node(const std::string& name, double speed, uint64_t memory = 64 * kGigabyte, LinkSpeed link = kGigabit) {
  return {name, memory, {speed * 10e9, speed * 100e9}, {speed * 10e9, speed * 100e9}, link};
}

/// Thirty times the CPU's speed at tokens, and two hundred times at prompts.
SurveyedNode with_gpu(SurveyedNode node, uint64_t memory) {
  node.free_gpu_memory = memory;
  node.gpu_speed = {300e9, 20e12};
  return node;
}

class Planner : public testing::Test {
 protected:
  [[nodiscard]] Plan plan(const Survey& survey, const char* split = "auto") const {
    return make_plan(spec_, {parse_split(split), 4096}, survey);
  }

  [[nodiscard]] double share(const Plan& made, size_t rank) const {
    return static_cast<double>(weight_bytes(spec_, made.shards[rank])) /
           static_cast<double>(weight_bytes(spec_, whole_model(spec_)));
  }

  const ModelSpec spec_ = spec_of_shape("llama-8b");
};

TEST_F(Planner, FollowsRatiosOrMeasuredSpeed) {
  const Survey survey{node("root", 1), node("a", 3), node("b", 1)};
  EXPECT_NEAR(share(plan(survey, "3,1,1"), 0), 0.6, 0.02);
  EXPECT_NEAR(share(plan(survey, "even"), 1), 1.0 / 3, 0.02);
  EXPECT_NEAR(share(plan(survey), 1), 0.6, 0.02);
  EXPECT_EQ(plan(survey, "layers:2, 1, 1").shards[0].layers.size(), 16);
  EXPECT_LT(predict_token_seconds(spec_, plan(survey), survey),
            predict_token_seconds(spec_, plan(survey, "even"), survey) / 1.3);
}

TEST_F(Planner, RefusesSplitsThatMakeNoSense) {
  for (const char* text : {"", "fast", "1,0", "1,-1", "1,,1", "1,", "layers:", "nan,1", "1;1"})
    EXPECT_THROW(parse_split(text), UsageError) << text;
  EXPECT_TRUE(holds(error_of([&] { std::ignore = plan({node("root", 1)}, "1,1"); }), "2 ratios for 1 nodes"));
}

TEST_F(Planner, AFastNodeWithLittleMemoryGetsWhatFits) {
  const Survey survey{node("root", 1, 4 * kGigabyte), node("a", 10, kGigabyte)};
  for (const char* split : {"tensors", "layers"}) {
    const Plan made = plan(survey, split);
    const uint64_t need = memory_needed(spec_, made.shards[1], made.kv_pages);
    EXPECT_LE(need, kGigabyte);
    EXPECT_GT(need, 0.85 * kGigabyte);
  }
}

TEST_F(Planner, AModelThatFitsNowhereIsRefusedWithEachNodesNeed) {
  const std::string message =
      error_of([&] { std::ignore = plan({node("root", 1, 2 * kGigabyte), node("a", 1, 2 * kGigabyte)}); });
  EXPECT_TRUE(holds(message, "root needs 2.34 GB and has 2.00 GB free, a needs 2.34 GB and has 2.00 GB free"));
}

TEST_F(Planner, SlowLinksGetLayersAndAdviceToDoWithout) {
  const Survey quick{node("root", 1), node("a", 1)};
  EXPECT_TRUE(plan(quick).has_one_stage());
  EXPECT_EQ(advise_fewer_nodes(spec_, {{}, 4096}, quick, plan(quick)), std::nullopt);

  const SurveyedNode far = node("far", 1, 64 * kGigabyte, {5e-3, 12.5e6});
  EXPECT_FALSE(plan({node("root", 1), far}).has_one_stage());
  const Survey mixed{node("root", 1), far, node("a", 1)};
  EXPECT_TRUE(holds(advise_fewer_nodes(spec_, {{}, 4096}, mixed, plan(mixed)).value_or(""), "faster without far:"));
}

TEST_F(Planner, CountsTheBytesOfMixedTypesAsTheirSlicesAddUp) {
  ModelSpec spec = spec_;
  for (size_t layer = 0; layer < spec.layers; layer += 3)
    spec.tensor_types[TensorId{Role::Down, layer}.index()] = WeightType::Q6K;
  for (const char* split : {"5,1,3", "layers:5,1,3"}) {
    for (const Shard& shard : plan(Survey(3, node("n", 1)), split).shards) {
      uint64_t bytes = 0;
      for (const Slice& slice : slices_of(spec, shard)) bytes += slice.packed_bytes();
      EXPECT_EQ(weight_bytes(spec, shard), bytes) << split;
    }
  }
}

TEST_F(Planner, ManyNodesPayForTheirMessagesEvenOnAPerfectLink) {
  const auto token_seconds = [&](size_t nodes) {
    const Survey survey(nodes, node("n", 4, 64 * kGigabyte, {0, 1e12}));
    return predict_token_seconds(spec_, plan(survey, "tensors"), survey);
  };
  EXPECT_LT(token_seconds(8), token_seconds(1) / 4);
  EXPECT_GT(token_seconds(kMostRanks), token_seconds(8));
}

TEST_F(Planner, SendsEarlyOnlyWhereThereIsWorkToHideOneHopBehind) {
  EXPECT_TRUE(plan(Survey(2, node("n", 1))).sends_early);
  EXPECT_FALSE(plan(Survey(16, node("n", 1)), "tensors").sends_early);
  EXPECT_FALSE(
      make_plan(spec_of_shape("smollm2-135m"), {parse_split("even"), 64}, Survey(2, node("n", 1))).sends_early);
}

TEST_F(Planner, ANodeThatMultipliesSlowlyGetsLessThanItsBandwidthSuggests) {
  Survey survey(2, node("n", 1));
  survey[1].speed.products_per_second /= 10;
  const auto job_seconds = [&](const char* split) {
    return predict_prompt_seconds(spec_, plan(survey, split), survey, 256) +
           256 * predict_token_seconds(spec_, plan(survey, split), survey);
  };
  EXPECT_LT(share(plan(survey, "tensors"), 1), 0.35);
  EXPECT_LT(job_seconds("tensors"), job_seconds("even") / 1.1);
}

TEST_F(Planner, ANodeAloneFillsItsGpuWithoutASurveyAndSpillsTheRest) {
  const auto shard_with = [&](uint64_t gpu_memory, uint64_t memory) {
    return plan({{.name = "root", .free_memory = memory, .free_gpu_memory = gpu_memory}}).shards[0];
  };
  EXPECT_EQ(shard_with(8 * kGigabyte, kGigabyte / 4).gpu_layers, 32);
  EXPECT_EQ(shard_with(kGigabyte / 2, 8 * kGigabyte).gpu_layers, 0);
  Shard spilled = shard_with(3 * kGigabyte, 3 * kGigabyte);
  EXPECT_LE(gpu_memory_needed(spec_, spilled, 64), 3 * kGigabyte);
  ++spilled.gpu_layers;
  EXPECT_GT(gpu_memory_needed(spec_, spilled, 64), 3 * kGigabyte);
  EXPECT_TRUE(holds(error_of([&] { shard_with(3 * kGigabyte, kGigabyte); }), "beside the 3.00 GB of its GPU"));
}

TEST_F(Planner, AGpuIsFilledBeforeAnyCpuGetsMuch) {
  for (const char* split : {"tensors", "layers"}) {
    const Plan roomy = plan({node("root", 1), with_gpu(node("a", 1), 8 * kGigabyte)}, split);
    EXPECT_GT(share(roomy, 1), 0.93) << split;
    EXPECT_EQ(roomy.shards[1].gpu_layers, roomy.shards[1].layers.size()) << split;
    const Plan tight = plan({node("root", 1), with_gpu(node("a", 1), 3 * kGigabyte)}, split);
    EXPECT_GT(gpu_memory_needed(spec_, tight.shards[1], tight.kv_pages), 2.8 * kGigabyte) << split;
    EXPECT_GT(share(tight, 0), 0.2) << split;
  }
}

TEST_F(Planner, GpusOnALanAreChained) {
  const Plan made = plan(Survey(2, with_gpu(node("n", 1), 4 * kGigabyte)));
  EXPECT_FALSE(made.has_one_stage());
  EXPECT_EQ(made.shards[0].gpu_layers + made.shards[1].gpu_layers, 32);
}

/// make_plan validates that every row has exactly one owner.
TEST(PlannerProperty, EveryRowIsOwnedOnceAndMemoryIsRespected) {
  std::mt19937 random(1);
  const auto pick = [&](size_t least, size_t most) { return least + random() % (most - least + 1); };
  for (size_t round = 0; round < 150; ++round) {
    const size_t kv_heads = pick(1, 8);
    const ModelSpec spec = spec_of(kBlock * pick(64, 128), kBlock * pick(200, 500), pick(1, 12), kv_heads * pick(1, 5),
                                   kv_heads, pick(300, 70000));
    const uint64_t whole = memory_needed(spec, whole_model(spec), 16);
    const uint64_t fixed = memory_needed(spec, {{0, spec.layers}}, 16);
    Survey survey(pick(1, 9));
    uint64_t spare = 0;
    for (SurveyedNode& entry : survey) {
      entry = node("n", static_cast<double>(pick(1, 30)), fixed + whole * pick(5, 250) / 100 / survey.size(),
                   {1e-5 * static_cast<double>(pick(1, 500)), 125e6});
      spare += entry.free_memory - fixed;
      if (round % 3 == 0 && pick(0, 1) == 0) entry = with_gpu(entry, whole * pick(5, 250) / 100);
    }
    try {
      const Plan plan = make_plan(spec, {{}, 1024}, survey);
      for (size_t rank = 0; rank < survey.size(); ++rank) {
        EXPECT_LE(memory_needed(spec, plan.shards[rank], 16), survey[rank].free_memory) << round;
        EXPECT_LE(gpu_memory_needed(spec, plan.shards[rank], 16), survey[rank].free_gpu_memory) << round;
        EXPECT_GT(plan.shards[rank].hidden.size(), 0) << round;
      }
    } catch (const DoesNotFit&) {
      EXPECT_LT(spare, whole + whole / 10) << round;
    }
  }
}

}  // namespace
}  // namespace dllama
