// Worker processes over real sockets, against the reference model.
#include "kernels/cpu/dispatch.h"
#include "root/cluster/shares.h"
#include "tests/support/commands.h"
#include "tests/support/reference_model.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

/// Q80 activations cost about 0.5% a product, and these models chain sixteen of them.
constexpr double kQuantisedError = 0.03;
/// What an F16 cache costs.
constexpr double kFloatError = 1e-3;

class Shapes : public testing::TestWithParam<TestShape> {
 protected:
  Model model_ = make_test_model(GetParam(), WeightType::Q40);
  const std::vector<Token> tokens_ = random_tokens(40, GetParam().vocabulary);
  const std::vector<double> reference_ = reference_logits(model_, tokens_);

  /// A batch, then single tokens.
  double error(TestCluster&& cluster) {
    std::vector<float> logits = cluster.logits(tokens_, 37);
    EXPECT_TRUE(cluster.logits(tokens_, 1) == logits);
    return relative_error(logits, reference_);
  }
};

INSTANTIATE_TEST_SUITE_P(Clusters, Shapes, testing::Values(kTinyShape, kOddShape),
                         [](const auto& shape) { return shape.index == 0 ? "tiny" : "odd"; });

TEST_P(Shapes, EveryKernelSetAgreesWithTheReference) {
  for (const KernelSet* kernels : usable_kernel_sets()) {
    EXPECT_LT(error({model_, {.root = {kernels->name, 2}}}), kQuantisedError) << kernels->name;
  }
}

TEST_P(Shapes, AnyNumberOfNodesAgreesWithTheReference) {
  Model floats = model_;
  floats.spec.hold_matrices_as(WeightType::F32);
  const std::vector<const KernelSet*> sets = usable_kernel_sets();
  Workers workers(0);
  for (const size_t nodes : {1, 2, 3, 4, 5, 8, 16}) {
    // The kernels differ between nodes, and each reply's hash shows that the residuals do not.
    while (workers.addresses().size() + 1 < nodes) {
      workers.add({"--cache-size", "0", "--kernels", sets[(workers.addresses().size() + 1) % sets.size()]->name});
    }
    EXPECT_LT(error({model_, {workers.addresses()}}), kQuantisedError) << nodes;
    EXPECT_LT(error({floats, {workers.addresses(), "even", ExchangeType::F32}}), kFloatError) << nodes;
  }
}

TEST_P(Shapes, UnequalSharesAndStagesAgreeWithTheReference) {
  model_.spec.hold_matrices_as(WeightType::F32);
  const Workers workers(2);
  for (const char* split : {"3,1,1", "1,1000,1", "layers:1,2,1"}) {
    EXPECT_LT(error({model_, {workers.addresses(), split, ExchangeType::F32}}), kFloatError) << split;
  }
}

TEST_P(Shapes, SendingEarlyAgreesWithTheReference) {
  Model floats = model_;
  floats.spec.hold_matrices_as(WeightType::F32);
  Workers workers(0);
  for (const size_t nodes : {2, 3, 5, 8}) {
    while (workers.addresses().size() + 1 < nodes) workers.add({"--cache-size", "0"});
    Plan plan{share_tensors(model_.spec, 1, std::vector<Claim>(nodes)).value(), 1, ExchangeType::Q80, true};
    const auto plan_for = [&](const Nodes&) { return plan; };
    EXPECT_LT(error({model_, {.workers = workers.addresses(), .root = {.threads = 2}}, plan_for}), kQuantisedError)
        << nodes;
    plan.exchange_type = ExchangeType::F32;
    EXPECT_LT(error({floats, {workers.addresses()}, plan_for}), kFloatError) << nodes;
  }
}

TEST_P(Shapes, AChainOfSplitStagesAgreesWithTheReference) {
  const Workers workers(4);
  Plan plan{share_tensors(model_.spec, 1, std::vector<Claim>(2)).value(), 1};
  for (Shard& shard : plan.shards) shard = {{0, 1}, shard.heads, shard.hidden};
  const std::vector<Shard> last_stage = share_tensors(model_.spec, 1, std::vector<Claim>(3)).value();
  for (const Shard& shard : last_stage) plan.shards.push_back({{1, 4}, shard.heads, shard.hidden, shard.vocabulary});
  EXPECT_LT(error({model_, {workers.addresses()}, [&](const Nodes&) { return plan; }}), kQuantisedError);
}

using Clusters = WithModelFile;

TEST_F(Clusters, BytesPerTokenAreTheExchangesAndLittleMore) {
  Workers workers(0);
  for (const size_t peers : {1, 3, 7, 15}) {
    while (workers.addresses().size() < peers) workers.add({});
    const size_t exchanges = 2 * kSmallShape.layers * peers;
    const size_t sums = exchanges * (kFrameHeaderBytes + row_bytes(WeightType::Q80, kSmallShape.width));
    const size_t embeddings = peers * kSmallShape.width * sizeof(float);
    const nlohmann::json result =
        json_of(inference() + workers.flags() + Words{"--split", "even", "--temperature", "0"});
    for (const nlohmann::json& step : result["steps"]) {
      EXPECT_NEAR(step["sent_bytes"], sums + embeddings + 60 * peers, 60 * peers);
      EXPECT_NEAR(step["received_bytes"], sums + 60 * peers, 60 * peers);
    }
  }
}

TEST_F(Clusters, MeasurementsAreKeptSoThatRunsRepeat) {
  Workers workers(1, {"--kernels", "portable"});
  const Words state{"XDG_STATE_HOME=" + folder_ / "state"};
  const Words command = inference("30") + workers.flags() + Words{"--json"};
  const Outcome first = run_dllama(command, state);
  const Outcome second = run_dllama(command, state);
  EXPECT_TRUE(holds(first.err, "Measuring"));
  EXPECT_FALSE(holds(second.err, "Measuring"));
  EXPECT_TRUE(holds(run_dllama(command + Words{"--remeasure"}, state).err, "Measuring"));
  const nlohmann::json one = nlohmann::json::parse(first.out);
  const nlohmann::json two = nlohmann::json::parse(second.out);
  EXPECT_EQ(one["tokens"], two["tokens"]);
  EXPECT_EQ(one["nodes"][1]["share"], two["nodes"][1]["share"]);
  EXPECT_GT(one["nodes"][1]["share"], 0);
}

TEST_F(Clusters, AModelTooLargeForAnyOneNodeRuns) {
  GgufDraft(make_test_model(kTinyShape, WeightType::F32)).write(file_);
  const Words small{"--max-memory", "70MB"};
  EXPECT_TRUE(holds(run_dllama(inference() + small).err, "does not fit"));
  const Workers workers(1, small);
  EXPECT_EQ(json_of(inference() + small + workers.flags())["tokens"].size(), 8);
}

TEST_F(Clusters, ThePlannerTakesLayersOverASlowLink) {
  const Workers workers(1);
  const Outcome outcome = run_dllama(inference() + workers.flags() + Words{"--emulate-link", "5ms,100mbit"});
  EXPECT_TRUE(holds(outcome.err, "split by layers"));
  EXPECT_TRUE(holds(outcome.err, "would be faster without " + workers.addresses()[0].text()));
  EXPECT_EQ(outcome.status, 0);
}

TEST_F(Clusters, BenchTimesEveryWorkerCountAndDrawsAChart) {
  const Workers workers(2);
  const std::string model = folder_ / "<b>&.gguf";
  std::filesystem::copy_file(file_, model);
  const Words bench =
      Words{"bench", "--nthreads", "1", "--split", "even", "--steps", "4", "--rounds", "1"} + workers.flags();
  const nlohmann::json runs = json_of(bench + Words{"--model", model, "--svg", folder_ / "chart.svg"})["runs"];
  ASSERT_EQ(runs.size(), 3);
  for (size_t count = 0; count < 3; ++count) {
    EXPECT_EQ(runs[count]["workers"], count);
    EXPECT_EQ(runs[count]["sent_bytes"] > 0, count > 0);
    EXPECT_NEAR(runs[count]["decode_tokens_per_second"].get<double>() * runs[count]["generation_ms"].get<double>(),
                1000, 1e-6);
  }
  EXPECT_EQ(runs[0]["decode_efficiency"], 1);
  EXPECT_TRUE(holds(read_file(folder_ / "chart.svg"), ">&lt;b&gt;&amp;.gguf</text>"));
  EXPECT_TRUE(holds(run_dllama(bench + Words{"--shape", "tiny"}).out, "\n      2  tensors"));
}

}  // namespace
}  // namespace dllama
