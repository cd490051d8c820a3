#include "tests/support/commands.h"
#include "tests/support/reference_model.h"

namespace dllama {
namespace {

using CommandLine = WithModelFile;
using nlohmann::json;

TEST_F(CommandLine, JsonHasTheTokensAndTheirFigures) {
  const Workers workers(1);
  const json result = json_of(inference() + workers.flags() + Words{"--split", "3,1"});
  EXPECT_EQ(result["prompt_tokens"], (json{296, 72, 101, 108, 108, 111}));
  EXPECT_EQ(result["tokens"].size(), 8);
  EXPECT_TRUE(result["text"].is_string());
  ASSERT_EQ(result["steps"].size(), 7);
  double milliseconds = 0;
  for (const json& step : result["steps"]) {
    EXPECT_NEAR(step["generation_ms"], step["inference_ms"].get<double>() + step["transfer_ms"].get<double>(), 1e-9);
    EXPECT_GT(step["inference_ms"], 0);
    EXPECT_GT(step["transfer_ms"], 0);
    milliseconds += step["generation_ms"].get<double>();
  }
  EXPECT_NEAR(result["decode_tokens_per_second"].get<double>() * milliseconds, 7000, 1e-6);
  EXPECT_EQ(result["nodes"][0]["address"], "root");
  EXPECT_EQ(result["nodes"][0]["kernels"], json_of({"info"})["kernels"]);
  EXPECT_NEAR(result["nodes"][0]["share"], 0.75, 0.08);
  EXPECT_EQ(result["nodes"][1]["address"], workers.addresses()[0].text());
  // In memory, the last panel is padded.
  EXPECT_NEAR(result["nodes"][1]["weight_bytes_received"], result["nodes"][1]["weight_bytes"], 32 * 72);
}

TEST_F(CommandLine, TextHasALineForEachTokenAndNamesTheKernels) {
  const Outcome outcome = run_dllama(inference() + Words{"--kernels", "portable"});
  EXPECT_TRUE(holds(outcome.err, "portable kernels, 1 thread"));
  for (const char* part :
       {" prompt  G", "\n      8  G", " ms  I ", " ms  T ", " ms  S ", " kB  R ", "\naverage  G", "\nHello"}) {
    EXPECT_TRUE(holds(outcome.out, part));
  }
}

TEST_F(CommandLine, GreedyTextFollowsTheReferenceAndSeedsRepeat) {
  const json greedy = json_of(inference() + Words{"--temperature", "0", "--weights-float-type", "f32"});
  std::vector<Token> tokens = greedy["prompt_tokens"];
  for (const Token token : greedy["tokens"]) {
    const std::vector<double> logits = reference_logits(model_, tokens);
    const auto last_row = logits.end() - static_cast<ptrdiff_t>(kSmallShape.vocabulary);
    EXPECT_EQ(std::max_element(last_row, logits.end()) - last_row, token);
    tokens.push_back(token);
  }
  EXPECT_EQ(json_of(inference())["tokens"], json_of(inference() + Words{"--nthreads", "3"})["tokens"]);
  EXPECT_NE(json_of(inference())["tokens"], json_of(inference() + Words{"--seed", "2"})["tokens"]);
}

TEST_F(CommandLine, GenerationEndsAtAnEndTokenOrAFullContext) {
  Words command = inference("900") + Words{"--topp", "1", "--temperature", "9"};
  EXPECT_EQ(json_of(command)["tokens"].size(), 900);
  const Outcome full = run_dllama(command + Words{"--max-seq-len", "10"});
  EXPECT_TRUE(holds(full.err, "context of 10 tokens is full"));
  EXPECT_TRUE(holds(full.out, "Generation: 5 tokens"));
  std::erase(command, "--ignore-eos");
  const json ended = json_of(command);
  EXPECT_EQ(ended["tokens"].back(), 297);
  EXPECT_FALSE(holds(ended["text"], "<|"));
}

TEST_F(CommandLine, ALongContextModelGetsAContextThatSuitsTheJob) {
  model_.spec.context = 131072;
  GgufDraft(model_).write(file_);
  EXPECT_TRUE(holds(run_dllama(inference()).err, "a context of 14 tokens"));
}

TEST_F(CommandLine, PaddingRowsAreNeverSampled) {
  write_dllama_tokenizer(test_tokens(262), folder_ / "short.t");
  const json result =
      json_of(inference("300") + Words{"--tokenizer", folder_ / "short.t", "--temperature", "9", "--topp", "1"});
  for (const Token token : result["tokens"]) ASSERT_LT(token, 262);
}

TEST_F(CommandLine, DistributedLlamasCommandsRunUnchanged) {
  write_dllama_model(model_, folder_ / "model.m");
  write_dllama_tokenizer(test_tokens(300), folder_ / "tokenizer.t");
  const Workers workers(2, {"--net-turbo", "0"});
  const Outcome outcome = run_dllama({"inference",
                                      "--model",
                                      folder_ / "model.m",
                                      "--tokenizer",
                                      folder_ / "tokenizer.t",
                                      "--buffer-float-type",
                                      "q80",
                                      "--weights-float-type",
                                      "q40",
                                      "--prompt",
                                      "-Hello world",
                                      "--steps",
                                      "16",
                                      "--nthreads",
                                      "1",
                                      "--max-seq-len",
                                      "4096",
                                      "--net-turbo",
                                      "1",
                                      "--split",
                                      "even",
                                      "--workers",
                                      workers.addresses()[0].text() + ", " + workers.addresses()[1].text(),
                                      "--topp",
                                      "0.9"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(holds(outcome.err, "--net-turbo has no effect"));
  EXPECT_TRUE(holds(outcome.err, workers.addresses()[1].text() + ": "));
}

TEST_F(CommandLine, WorkerListsAreReadAsPeopleSaveAndPasteThem) {
  const Workers workers(2);
  const std::string first = workers.addresses()[0].text();
  const std::string second = workers.addresses()[1].text();
  for (const std::string& list :
       {fmt::format("\uFEFF{}\r\n{}\r\n", first, second), fmt::format(" {} ,\u00A0{}, ", first, second),
        fmt::format("tcp://{};http://{}/", first, second)}) {
    const json nodes = json_of(inference() + Words{"--split", "even", "--workers", list})["nodes"];
    ASSERT_EQ(nodes.size(), 3) << list;
    EXPECT_EQ(nodes[1]["address"], first);
    EXPECT_EQ(nodes[2]["address"], second);
  }
}

TEST_F(CommandLine, AWorkerSaysHowToNameIt) {
  Process worker({"worker", "--host", "tcp://127.0.0.1:9990", "--port", "0", "--nthreads", "1", "--cache-size", "0"});
  const std::string name = worker.await_output("--workers ");
  EXPECT_EQ(json_of(inference() + Words{"--split", "even", "--workers", name})["nodes"][1]["address"], name);
}

TEST_F(CommandLine, EverySubcommandHasHelpWithAnExample) {
  for (const std::string name : {"worker", "chat", "serve", "inference", "bench", "plan", "perplexity", "tokenize",
                                 "convert", "info", "trust", "forget"}) {
    EXPECT_TRUE(holds(run_dllama({"help", name}).out, "Examples:\n  dllama " + name + " "));
  }
}

TEST_F(CommandLine, PromptFilesAreReadAsPeopleSaveThem) {
  const auto tokenize = [&](std::string_view content) {
    write_file_atomically(folder_ / "prompt", content);
    return run_dllama({"tokenize", "--model", file_, "--prompt-file", folder_ / "prompt"});
  };
  EXPECT_EQ(tokenize("a\nb").out, "296 97 10 98\n");
  EXPECT_EQ(tokenize("\uFEFFa\r\nb").out, "296 97 10 98\n");
  EXPECT_TRUE(holds(tokenize("caf\xE9").err, "not UTF-8 at byte 3"));
  EXPECT_EQ(json_of({"tokenize", "--model", file_, "--prompt", "\r\n"}), json::parse(R"({"tokens": [296, 13, 10]})"));
  EXPECT_EQ(json_of({"tokenize", "--model", file_, "--prompt", ""}), json::parse(R"({"tokens": [296]})"));
}

TEST_F(CommandLine, PerplexityMatchesTheReference) {
  constexpr size_t kWindow = 150;
  std::vector<Token> tokens = random_tokens(2 * kWindow + 20, 26);
  for (Token& token : tokens) token += 'a';
  const std::string text(tokens.begin() + 1, tokens.end());
  for (const size_t first_row : {size_t{0}, kWindow / 2}) {
    double surprise = 0;
    for (const size_t start : {size_t{0}, kWindow}) {
      tokens[start] = 296;
      const std::vector<double> logits = reference_logits(model_, std::span(tokens).subspan(start, kWindow));
      for (size_t row = first_row; row + 1 < kWindow; ++row) {
        double mass = 0;
        for (size_t token = 0; token < 300; ++token) mass += std::exp(logits[row * 300 + token]);
        surprise += std::log(mass) - logits[row * 300 + tokens[start + row + 1]];
      }
    }
    const Words command{"perplexity",           "--model", file_, "--prompt", text, "--window", "150",
                        "--weights-float-type", "f32"};
    const double perplexity = json_of(command + Words(first_row == 0 ? 1 : 0, "--whole-window"))["perplexity"];
    EXPECT_NEAR(std::log(perplexity), surprise / static_cast<double>(2 * (kWindow - 1 - first_row)), 1e-4);
  }
}

TEST_F(CommandLine, PlanAnswersWhatIf) {
  const auto plan = [](const std::string& count) {
    return json_of({"plan", "--shape", "llama-1b", "--machine", "memory=8GB, read=4GB, gops=100, count=" + count});
  };
  const json one = plan("1");
  const json four = plan("4");
  EXPECT_NEAR(one["decode_tokens_per_second"].get<double>() * one["bytes_per_token"].get<double>() / (1 << 30), 4, 0.4);
  EXPECT_GT(four["decode_tokens_per_second"], 3 * one["decode_tokens_per_second"].get<double>());
  EXPECT_EQ(four["nodes"][3]["heads"], 8);
}

TEST_F(CommandLine, EachMistakeIsOneLineAndAStatus) {
  write_dllama_model(model_, folder_ / "model.m");
  write_dllama_tokenizer(test_tokens(2000), folder_ / "other.t");
  const std::vector<std::tuple<Words, int, std::string>> cases{
      {{}, 2, "name a subcommand"},
      {{"infer", "--model", file_}, 2, "'infer' is not a subcommand; they are worker, chat"},
      {{"info", "--model", "smolm2-360m"}, 1, "short names: smollm2-360m"},
      {inference() + Words{"--workers", "host", "9990"}, 2, "a port follows a colon"},
      {{"inference", "--prompt", "Hi"}, 2, "--model is required (see dllama inference --help)"},
      {{"inference", "--model", file_}, 2, "--prompt"},
      {inference() + Words{"--stepz", "1"}, 2, "--stepz"},
      {inference("-3"), 2, "--steps: '-3'"},
      {inference() + Words{"--topp", "1.5"}, 2, "--topp: '1.5'"},
      {inference() + Words{"--kernels", "mmx"}, 2, "it can run"},
      {inference() + Words{"--device", "metal"}, 2, "--device: 'metal'"},
      {inference() + Words{"--workers", "host:port"}, 2, "host:port"},
      {inference() + Words{"--split", "1,2"}, 2, "2 ratios for 1 nodes"},
      {{"worker", "--max-memory", "6"}, 2, "512MB or 8GB"},
      {{"plan", "--shape", "tiny", "--machine", "memory=8GB"}, 2, "does not set gops"},
      {inference() + Words{"--model", folder_ / "none.gguf"}, 1, "none.gguf: No such file"},
      {inference() + Words{"--model", folder_ / "model.m"}, 1, "--tokenizer"},
      {inference() + Words{"--tokenizer", folder_ / "other.t"}, 1, "has 2000 tokens"},
      {{"tokenize", "--model", file_, "--prompt-file", folder_ / ""}, 1, "Is a directory"},
      {inference() + Words{"--max-seq-len", "5"}, 1, "the prompt has 6 tokens, but --max-seq-len is 5"},
      {inference() + Words{"--prompt", std::string(1024, 'a')}, 1, "1025 tokens, but the model's context is 1024"},
  };
  for (const auto& [arguments, status, message] : cases) {
    const Outcome outcome = run_dllama(arguments);
    EXPECT_EQ(outcome.status, status) << message;
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
    EXPECT_TRUE(holds(outcome.err, message));
  }
}

}  // namespace
}  // namespace dllama
