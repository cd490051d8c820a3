#include <csignal>

#include "root/files/gguf_writer.h"
#include "root/files/open.h"
#include "root/text/tokenizer.h"
#include "tests/support/commands.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

class Convert : public WithModelFile {
 protected:
  static nlohmann::json tokens_from(const Words& model) {
    return json_of(Words{"inference", "--prompt", "a ~~é", "--steps", "12", "--seed", "1", "--ignore-eos"} +
                   model)["tokens"];
  }

  const std::string output_ = folder_ / "out.gguf";
};

TEST_F(Convert, KeepsTheTextOfEachArchitectureThatDistributedLlamaHas) {
  write_dllama_tokenizer(test_tokens(300), folder_ / "t");
  for (const TestShape& shape : {kSmallShape, kArchitectureShapes[3], kArchitectureShapes[4]}) {
    const Model model = make_test_model(shape, WeightType::Q40);
    write_dllama_model(model, folder_ / "m");
    const std::vector<Token> tokens = random_tokens(9, 300);
    EXPECT_EQ(TestCluster(open_model(folder_ / "m"), {}).logits(tokens), TestCluster(model, {}).logits(tokens));
    const Words source{"--model", folder_ / "m", "--tokenizer", folder_ / "t"};
    ASSERT_EQ(run_dllama(Words{"convert", "--output", output_, "--overwrite"} + source).status, 0);
    EXPECT_EQ(tokens_from({"--model", output_}), tokens_from(source)) << shape.architecture;
    EXPECT_EQ(open_vocabulary(output_).chat_template, open_vocabulary(folder_ / "t").chat_template);
  }
}

TEST_F(Convert, KeepsAMixOfTypesOrChangesThem) {
  GgufDraft draft(make_test_model(kWideShape, WeightType::Q4K));
  draft.tensors["token_embd.weight"] = GgufDraft(make_test_model(kWideShape, WeightType::Q6K)).tensors["output.weight"];
  draft.tensors.erase("output.weight");
  draft.write(file_);
  ASSERT_EQ(run_dllama({"convert", "--model", file_, "--output", output_}).status, 0);
  EXPECT_EQ(tokens_from({"--model", output_}), tokens_from({"--model", file_}));
  const nlohmann::json held = json_of({"info", "--model", output_});
  EXPECT_EQ(held["stored_bytes"]["q6_k"], 300 * 210);
  EXPECT_EQ(held["parameters"], 300 * 256 + 2 * 256 * (256 + 128 + 128 + 256 + 3 * 768) + 5 * 256);

  ASSERT_EQ(run_dllama({"convert", "--model", file_, "--output", output_, "--overwrite", "--weights-float-type", "q80"})
                .status,
            0);
  EXPECT_EQ(tokens_from({"--model", output_}), tokens_from({"--model", file_, "--weights-float-type", "q80"}));
}

TEST_F(Convert, KeepsEachKindOfTokenizer) {
  for (const std::string name : {"llama3", "llama2"}) {
    const Vocabulary vocabulary = open_vocabulary(DLLAMA_TEST_DATA "/" + name + ".json");
    write_gguf(make_test_model({32, 32, 1, 1, 1, vocabulary.tokens.size() + 5}, WeightType::Q80), vocabulary, {},
               output_);
    const std::string text = read_file(DLLAMA_TEST_DATA "/passage.txt") + " é 😀\t1234";
    EXPECT_EQ(Tokenizer(open_vocabulary(output_)).encode(text), Tokenizer(vocabulary).encode(text)) << name;
  }
}

TEST_F(Convert, NeverReplacesAFileUnaskedAndLeavesNoHalfOfOne) {
  const std::string before = read_file(file_);
  EXPECT_TRUE(holds(run_dllama({"convert", "--model", file_, "--output", file_}).err, "--overwrite"));
  EXPECT_EQ(read_file(file_), before);

  // The chart's file is written in the same way, and stays open for as long as this needs.
  Process slow({"bench", "--model", file_, "--svg", folder_ / "chart.svg", "--rounds", "1000", "--steps", "800"});
  slow.await_output("Model: ");
  slow.signal(SIGINT);
  EXPECT_EQ(slow.wait().status, 128 + SIGINT);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_ / ""), {}), 1);
}

}  // namespace
}  // namespace dllama
