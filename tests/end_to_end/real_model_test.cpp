// A real model from the hub, against values that tests/data/make_expected.py recorded from transformers.
#include "root/files/open.h"
#include "root/generate/perplexity.h"
#include "tests/support/commands.h"
#include "tests/support/expected_tokens.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

class RealModel : public testing::Test {
 protected:
  void SetUp() override {
    const std::string name = expected_["model"];
    try {
      model_ = open_model(name);
      tokenizer_ = std::make_unique<Tokenizer>(open_vocabulary(name));
    } catch (const Error& failure) {
      if (!is_hub_out_of_reach(failure)) throw;
      GTEST_SKIP() << "Skipped, since the model hub is out of reach: " << failure.what();
    }
    tokens_ = tokenizer_->encode(read_file(DLLAMA_TEST_DATA "/passage.txt"));
  }

  const nlohmann::json expected_ = nlohmann::json::parse(read_file(DLLAMA_TEST_DATA "/expected.json"));
  Model model_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::vector<Token> tokens_;
};

TEST_F(RealModel, TokenIdsMatchHuggingFaceTokenizers) { expect_recorded_tokens(*tokenizer_, "model"); }

TEST_F(RealModel, UnquantisedLogitsMatchTransformers) {
  model_.spec.hold_matrices_as(WeightType::BF16);
  for (const size_t count : {0, 2}) {
    const Workers workers(count, {"--cache-size", "0"});
    TestCluster cluster(model_, {workers.addresses(), "even", ExchangeType::F32});
    Sequence sequence(*cluster);
    for (const nlohmann::json& row : expected_["logits"]) {
      std::vector queries{cluster.whole_row()};
      const size_t rows = row["position"].get<size_t>() + 1 - sequence.size();
      const std::vector<float> logits =
          logits_of(sequence.append(std::span(tokens_).subspan(sequence.size(), rows), queries));
      // The F16 cache is all that differs.
      for (size_t i = 0; i < row["tokens"].size(); ++i)
        EXPECT_NEAR(logits[row["tokens"][i]], row["values"][i], 0.05) << row["position"];
    }
  }
}

/// Short windows, since it is the first token's huge activations that an exchange can get wrong.
TEST_F(RealModel, TheQ80ExchangeCostsUnderHalfAPercentOfPerplexity) {
  model_.spec.hold_matrices_as(WeightType::BF16);
  for (const size_t count : {1, 3}) {
    const Workers workers(count, {"--cache-size", "0"});
    const auto perplexity = [&](ExchangeType type) {
      TestCluster cluster(model_, {workers.addresses(), "even", type});
      return measure_perplexity(*cluster, tokens_, {32, true}, [](const Perplexity&) {}).value();
    };
    EXPECT_LT(perplexity(ExchangeType::Q80), 1.005 * perplexity(ExchangeType::F32)) << count;
  }
}

TEST_F(RealModel, TwoProcessesWriteSensibleText) {
  const Workers workers(1);
  const Words command{"inference",
                      "--model",
                      expected_["model"],
                      "--prompt",
                      "Monday, Tuesday, Wednesday,",
                      "--steps",
                      "4",
                      "--temperature",
                      "0",
                      "--nthreads",
                      "1",
                      "--split",
                      "even"};
  EXPECT_EQ(json_of(command + workers.flags(), {"XDG_CACHE_HOME=" + cache_home().string()})["text"],
            " Thursday, Friday,");
}

}  // namespace
}  // namespace dllama
