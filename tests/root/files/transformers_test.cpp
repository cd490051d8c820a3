// Against the values that tests/data/make_architectures.py recorded from transformers and the gguf package.
#include <fstream>
#include <nlohmann/json.hpp>

#include "common/system/random.h"
#include "root/files/gguf_writer.h"
#include "root/files/open.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

using nlohmann::json;

json recorded(const std::string& name) { return json::parse(read_file(DLLAMA_TEST_DATA "/architectures.json"))[name]; }

TEST(WeightTypes, DecodeToTheGgufPackagesBits) {
  for (const WeightType type : kAllTypes) {
    if (!info(type).is_quantized()) continue;
    const json expected = recorded("types").at(std::string(info(type).name));
    std::vector<float> values(1024);
    std::vector<std::byte> bytes(row_bytes(type, values.size()));
    for (size_t index = 0; index < bytes.size(); ++index)
      bytes[index] = static_cast<std::byte>(derive_key(expected["seed"], index));
    decode_row(type, bytes.data(), values);
    uint64_t checksum = 0;
    for (const float value : values) checksum = derive_key(checksum, value == 0 ? 0 : std::bit_cast<uint32_t>(value));
    EXPECT_EQ(checksum, expected["checksum"]) << info(type).name;
  }
}

class Transformers : public testing::TestWithParam<std::string> {
 protected:
  Transformers() {
    write_huggingface_folder(make_test_model(kSmallShape, WeightType::F32), folder_ / "");  // for its tokenizer
    std::ofstream(folder_ / "config.json") << expected_["config"];
    std::vector<NamedTensor> tensors;
    for (const json& tensor : expected_["tensors"]) {
      const std::string name = tensor[0];
      size_t count = 1;
      for (const size_t size : tensor[1]) count *= size;
      std::vector<float> values(count, holds(name, "norm") ? 1.0F : 0.0F);
      for (size_t index = 0; index < count; ++index)
        values[index] += (static_cast<float>(derive_key(tensors.size(), index) % 2001) / 1000 - 1) / 4;
      tensors.push_back(
          {name, WeightType::F32, tensor[1], {reinterpret_cast<const char*>(values.data()), count * sizeof(float)}});
    }
    write_safetensors(tensors, folder_ / "model.safetensors");
    for (size_t index = 0; index < tokens_.size(); ++index) tokens_[index] = derive_key(1, index) % 300;
  }

  [[nodiscard]] double error(Model model, const Workers& workers) const {
    model.spec.hold_matrices_as(WeightType::F32);
    const std::vector<float> logits =
        TestCluster(model, {workers.addresses(), "even", ExchangeType::F32}).logits(tokens_);
    std::vector<float> sample;
    for (size_t index = 0; index < logits.size(); index += 149) sample.push_back(logits[index]);
    return relative_error(sample, expected_["logits"].get<std::vector<double>>());
  }

  /// What an F16 cache costs.
  static constexpr double kTolerance = 3e-3;
  const TemporaryFolder folder_;
  const json expected_ = recorded(GetParam());
  std::vector<Token> tokens_ = std::vector<Token>(48);
};

INSTANTIATE_TEST_SUITE_P(Models, Transformers,
                         testing::Values("llama3", "linear", "mistral", "mixtral", "qwen2", "yarn", "qwen3",
                                         "qwen3_moe", "gemma3_text", "gemma3"),
                         [](const auto& name) { return name.param; });

TEST_P(Transformers, GivesTheSameLogitsOnOneAndThreeNodesAndAsGguf) {
  const Model model = open_model(folder_ / "");
  EXPECT_LT(error(model, Workers(0)), kTolerance);
  EXPECT_LT(error(model, Workers(2)), kTolerance);

  const auto convert = [&] { write_gguf(model, open_vocabulary(folder_ / ""), {}, folder_ / "model.gguf"); };
  if (GetParam() == "gemma3_text") {
    EXPECT_TRUE(holds(error_of(convert), "attention scale"));
    return;
  }
  convert();
  EXPECT_LT(error(open_model(folder_ / "model.gguf"), Workers(0)), kTolerance);
}

}  // namespace
}  // namespace dllama
