#include "root/files/open.h"
#include "root/text/tokenizer.h"
#include "tests/support/commands.h"
#include "tests/support/reference_model.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

using nlohmann::json;

class Formats : public testing::Test {
 protected:
  [[nodiscard]] std::vector<float> logits(const Model& model) const { return TestCluster(model, {}).logits(tokens_); }

  [[nodiscard]] std::string error_opening(const std::string& name) const {
    return error_of([&] { open_model(folder_ / name); });
  }

  [[nodiscard]] std::string error_for(const GgufDraft& draft) const {
    draft.write(folder_ / "model");
    return error_opening("model");
  }

  const TemporaryFolder folder_;
  const Model model_ = make_test_model(kSmallShape, WeightType::F32);
  const std::vector<Token> tokens_ = random_tokens(20, kSmallShape.vocabulary);
};

TEST_F(Formats, EveryStoredTypeGivesTheModelsOwnLogits) {
  for (const WeightType type : {WeightType::F32, WeightType::F16, WeightType::BF16, WeightType::Q40, WeightType::Q80}) {
    const Model model = make_test_model(kSmallShape, type);
    const std::vector<float> expected = logits(model);
    EXPECT_LT(relative_error(expected, reference_logits(model, tokens_)), info(type).is_quantized() ? 0.02 : 1e-3);
    // The names mislead on purpose.
    GgufDraft(model).write(folder_ / "a.m");
    EXPECT_EQ(logits(open_model(folder_ / "a.m")), expected);
    if (type == WeightType::BF16) continue;
    write_dllama_model(model, folder_ / "b.gguf");
    EXPECT_EQ(logits(open_model(folder_ / "b.gguf")), expected);
    write_dllama_model(model, folder_ / "may-2024.bin", {{13, -1}});
    EXPECT_EQ(logits(open_model(folder_ / "may-2024.bin")), expected);
  }
}

TEST_F(Formats, SafetensorsAreQuantisedUnlessAskedNotToBe) {
  for (const size_t parts : {1, 3}) {
    const std::string folder = folder_ / std::to_string(parts);
    write_huggingface_folder(model_, folder, parts);
    Model model = open_model(folder);
    EXPECT_EQ(model.spec.type({Role::Down, 1}), WeightType::Q40);
    EXPECT_LT(relative_error(logits(model), logits(make_test_model(kSmallShape, WeightType::Q40))), 0.01);
    model.spec.hold_matrices_as(WeightType::F32);
    EXPECT_LT(relative_error(logits(model), logits(model_)), 1e-4);
  }
  std::filesystem::remove(folder_ / "3/model-00002-of-00003.safetensors");
  EXPECT_TRUE(holds(error_opening("3"), "model-00002-of-00003.safetensors is missing"));
}

TEST_F(Formats, AllGiveTheSameTokens) {
  GgufDraft(model_).write(folder_ / "gguf");
  write_dllama_tokenizer(test_tokens(300), folder_ / "t");
  write_dllama_tokenizer(test_tokens(300), folder_ / "old", true);
  write_huggingface_folder(model_, folder_ / "hf");
  for (const char* name : {"gguf", "t", "old", "hf", "hf/tokenizer.json"}) {
    const Tokenizer tokenizer(open_vocabulary(folder_ / name));
    EXPECT_EQ(tokenizer.encode("a ~~é\n<|eot_id|>"), (std::vector<Token>{296, 'a', ' ', 256, 0xC3, 0xA9, '\n', 297}))
        << name;
    EXPECT_TRUE(tokenizer.is_end(297)) << name;
    EXPECT_EQ(tokenizer.text_of(297), "") << name;
    EXPECT_EQ(tokenizer.text_of(257), " w257") << name;
  }
}

TEST_F(Formats, GgufMayMixTypesTieItsOutputAndGiveRopeFactors) {
  Model expected = model_;
  GgufDraft draft(model_);
  const Model quantised = make_test_model(kSmallShape, WeightType::Q80);
  for (const auto& [name, id] :
       {std::pair{"blk.0.attn_k.weight", TensorId{Role::Key, 0}}, {"blk.1.ffn_down.weight", {Role::Down, 1}}}) {
    draft.tensors[name] = GgufDraft(quantised).tensors[name];
    expected.tensors[id.index()] = quantised.tensors[id.index()];
  }
  draft.tensors.erase("output.weight");
  expected.tensors[TensorId{Role::Output}.index()] = model_.tensors[TensorId{Role::Embedding}.index()];
  const std::vector<float> factors(16, 4);
  draft.tensors["rope_freqs.weight"] = {{WeightType::F32, {1, 16}, std::as_bytes(std::span(factors)).data()}, 0};
  for (float& frequency : expected.spec.rope_frequencies) frequency /= 4;
  draft.write(folder_ / "model");
  EXPECT_LT(relative_error(logits(open_model(folder_ / "model")), reference_logits(expected, tokens_)), 0.01);
}

TEST_F(Formats, ASplitGgufOpensByAnyPartAndNamesAMissingOne) {
  std::array<GgufDraft, 2> parts{GgufDraft(model_)};
  parts[1].tensors.insert(parts[0].tensors.extract("blk.1.ffn_up.weight"));
  for (uint32_t part = 0; part < 2; ++part) {
    parts[part].values.insert({{"split.no", part}, {"split.count", 2U}});
    parts[part].write(folder_ / fmt::format("m-0000{}-of-00002.gguf", part + 1));
  }
  EXPECT_EQ(logits(open_model(folder_ / "m-00002-of-00002.gguf")), logits(model_));
  std::filesystem::remove(folder_ / "m-00002-of-00002.gguf");
  EXPECT_TRUE(holds(error_opening("m-00001-of-00002.gguf"), "m-00002-of-00002.gguf: No such file"));
}

TEST_F(Formats, Llama31ScalingMatchesTransformers) {
  const json expected = json::parse(read_file(DLLAMA_TEST_DATA "/expected.json"))["llama3_rope"];
  write_huggingface_folder(model_, folder_ / "hf");
  edit_json(folder_ / "hf/config.json", {{"rope_scaling", expected["scaling"]}});
  write_dllama_model(model_, folder_ / "m", {{14, 8}, {15, 1}, {16, 4}, {17, 8192}, {18, 0}});
  for (const char* name : {"hf", "m"}) {
    const std::vector<float> frequencies = open_model(folder_ / name).spec.rope_frequencies;
    ASSERT_EQ(frequencies.size(), expected["frequencies"].size());
    for (size_t i = 0; i < frequencies.size(); ++i)
      EXPECT_NEAR(frequencies[i] / expected["frequencies"][i].get<double>(), 1, 1e-5);
  }
}

TEST_F(Formats, WhatIsNotImplementedIsRefusedByName) {
  const auto with_value = [&](const char* key, const GgufDraft::Value& value) {
    GgufDraft draft(model_);
    draft.values[key] = value;
    return draft;
  };
  EXPECT_TRUE(holds(error_for(with_value("general.architecture", "mamba")), "architecture 'mamba'"));
  EXPECT_TRUE(holds(error_for(with_value("llama.rope.scaling.type", "longrope")), "scaling 'longrope'"));
  EXPECT_TRUE(holds(error_for(with_value("llama.final_logit_softcapping", 30.0F)), "softcapping"));
  EXPECT_TRUE(holds(error_for(with_value("llama.feed_forward_length", 64U)), "ffn_gate.weight is 256 x 128"));
  with_value("tokenizer.ggml.pre", "falcon").write(folder_ / "model");
  EXPECT_TRUE(holds(error_of([&] { open_vocabulary(folder_ / "model"); }), "pre-tokenizer 'falcon'"));

  GgufDraft draft(model_);
  draft.tensors["blk.0.attn_q.bias"] = draft.tensors["output_norm.weight"];
  EXPECT_TRUE(holds(error_for(draft), "blk.0.attn_q.bias is not supported"));
  draft.tensors["output.weight"].type_id = 16;
  EXPECT_TRUE(holds(error_for(draft), "output.weight has type IQ2_XXS"));

  write_dllama_model(model_, folder_ / "m", {{1, 0xABCD01}, {13, -1}});
  EXPECT_TRUE(holds(error_opening("m"), "Grok-1"));
  write_huggingface_folder(model_, folder_ / "hf");
  edit_json(folder_ / "hf/config.json", {{"hidden_size", "wide"}});
  EXPECT_TRUE(holds(error_opening("hf"), "hidden_size cannot be \"wide\""));
}

TEST_F(Formats, MistralHasItsWindowInEveryLayer) {
  write_huggingface_folder(model_, folder_ / "hf");
  edit_json(folder_ / "hf/config.json", {{"model_type", "mistral"}, {"sliding_window", 96}});
  const ModelSpec spec = open_model(folder_ / "hf").spec;
  EXPECT_EQ(spec.window, 96);
  EXPECT_EQ(spec.windowed_layers, std::vector(2, true));
}

TEST_F(Formats, AFileThatIsCutAnywhereIsAnErrorThatNamesIt) {
  GgufDraft(model_).write(folder_ / "gguf");
  write_dllama_model(model_, folder_ / "m");
  write_dllama_tokenizer(test_tokens(300), folder_ / "t");
  write_huggingface_folder(model_, folder_ / "hf");
  for (const std::string name : {"gguf", "m", "t", "hf/model.safetensors"}) {
    for (size_t size = std::filesystem::file_size(folder_ / name) - 1; size > 0; size = size * 4 / 5) {
      std::filesystem::resize_file(folder_ / name, size);
      const std::string source = folder_ / name.substr(0, name.find('/'));
      const std::string message =
          error_of([&] { name == "t" ? void(open_vocabulary(source)) : void(open_model(source)); });
      ASSERT_TRUE(holds(message, source));
      ASSERT_TRUE(holds(message, size < 4 && name.size() < 5 ? "not a GGUF" : "cut short")) << size;
    }
  }
}

TEST_F(Formats, CountsPastTheLimitsAreRefused) {
  write_huggingface_folder(model_, folder_ / "hf");
  write_file_atomically(folder_ / "hf/config.json",
                        R"({"a": "\"]]", "b": )" + std::string(100'000, '[') + std::string(100'000, ']') + "}");
  EXPECT_TRUE(holds(error_opening("hf"), "nested over 100 deep"));
  GgufDraft draft(model_);
  draft.values["split.count"] = 5000U;
  EXPECT_TRUE(holds(error_for(draft), "more than 1024 parts"));
}

TEST_F(Formats, ATokenizerMayBeShorterThanThePaddedMatrices) {
  write_dllama_model(make_test_model({32, 32, 1, 1, 1, 600}, WeightType::Q40), folder_ / "m");
  write_dllama_tokenizer(test_tokens(300), folder_ / "t");
  const json result = json_of({"inference", "--model", folder_ / "m", "--tokenizer", folder_ / "t", "--prompt", "a",
                               "--steps", "200", "--temperature", "9", "--ignore-eos"});
  for (const Token token : result["tokens"]) EXPECT_LT(token, 300);
}

TEST_F(Formats, StandInsForAModelAreNamed) {
  write_file_atomically(folder_ / "pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
  write_file_atomically(folder_ / "empty", "");
  write_file_atomically(folder_ / "page", "<html>Not found</html>");
  EXPECT_TRUE(holds(error_opening("pointer"), "Git LFS pointer"));
  EXPECT_TRUE(holds(error_opening("empty"), "is empty"));
  EXPECT_TRUE(holds(error_opening("page"), "not a GGUF"));
  EXPECT_TRUE(holds(error_opening(""), "no config.json"));
}

}  // namespace
}  // namespace dllama
