// Whole models asked about images, against what tests/data/make_vision.py recorded from transformers.
#include <algorithm>
#include <fstream>
#include <numeric>

#include "root/cluster/planner.h"
#include "root/files/open.h"
#include "root/generate/generate.h"
#include "root/text/chat_template.h"
#include "root/vision/vision.h"
#include "tests/support/commands.h"
#include "tests/support/numbers.h"
#include "tests/support/vision_models.h"

namespace dllama {
namespace {

using nlohmann::json;

/// What an F16 cache costs.
constexpr double kTolerance = 3e-3;
constexpr size_t kLogitStride = 17;
constexpr size_t kContext = 512;

/// Log-probabilities differ from logits by a constant, which this takes out.
void append_centred(const std::vector<double>& row, std::vector<double>& all) {
  const double mean = std::reduce(row.begin(), row.end()) / static_cast<double>(row.size());
  for (const double value : row) all.push_back(value - mean);
}

class ImageQuestions : public testing::TestWithParam<std::string> {
 protected:
  ImageQuestions() {
    for (const auto& [name, content] : expected_["files"].items()) std::ofstream(folder_ / name) << content;
    std::ofstream(folder_ / "chat_template.jinja") << expected_["chat_template"].get<std::string>();
    json tokenizer = json::parse(read_file(Path(DLLAMA_TEST_DATA) / expected_["tokenizer"].get<std::string>()));
    for (const auto& [text, id] : expected_["special_tokens"].items())
      tokenizer["added_tokens"].push_back({{"id", id}, {"content", text}, {"special", true}});
    std::ofstream(folder_ / "tokenizer.json") << tokenizer;
    write_made_up_weights(expected_["shapes"], "", source_);
    for (const json& size : expected_["sizes"]) images_.push_back(made_up_image(size[0], size[1]));
  }

  Prompt prompt_for(const Tokenizer& tokenizer, Vision& vision) const {
    std::vector<PreparedImage> prepared;
    nlohmann::ordered_json parts;
    for (const Image& image : images_) {
      prepared.push_back(vision.prepare(bytes_of(png_file(image))));
      parts.push_back({{"type", "image"}});
    }
    parts.push_back({{"type", "text"}, {"text", expected_["question"].get<std::string>()}});
    const auto messages = nlohmann::ordered_json::array({{{"role", "user"}, {"content", parts}}});
    const ChatPrompt chat = ChatTemplate(tokenizer.vocabulary().chat_template, tokenizer).render({messages, {}, {}});
    return with_images(chat.tokens, chat.image_places, std::move(prepared), tokenizer, vision);
  }

  /// The first tokens of the greedy answer, each with the whole vocabulary's log-probabilities. All is in floats.
  [[nodiscard]] std::vector<Generated> answer(size_t count, const Workers& workers) const {
    LocalNode node({.threads = 1});
    Model model = open_model(source_);
    model.spec.hold_matrices_as(WeightType::F32);
    const Tokenizer tokenizer(open_vocabulary(source_));
    const auto vision = open_vision(source_, "", node, model.spec.width, WeightType::F32);
    Supervisor supervisor(node, model, {workers.addresses()}, [&](Nodes& nodes, const std::vector<size_t>& /*ranks*/) {
      return make_plan(model.spec, {parse_split("even"), kContext, ExchangeType::F32}, survey_memory(nodes));
    });
    Scheduler scheduler(supervisor, {{kContext, model.spec.vocabulary}});

    Request request{prompt_for(tokenizer, *vision), {.temperature = 0}, count, true, model.spec.vocabulary};
    EXPECT_EQ(json(request.prompt.tokens), expected_["prompt"]);
    std::vector<Generated> tokens;
    request.on_token = [&](const Generated& generated) {
      tokens.push_back(generated);
      return true;
    };
    Generation generation;
    generate(scheduler, std::move(request), generation);
    return tokens;
  }

  [[nodiscard]] double error_of_logits(const std::vector<Generated>& tokens) const {
    std::vector<double> actual;
    std::vector<double> expected;
    for (size_t index = 0; index < tokens.size(); ++index) {
      const std::vector<double> recorded = expected_["logits"].at(index);
      std::vector<double> samples(recorded.size());
      for (const auto& [token, logprob] : tokens[index].best) {
        if (token % kLogitStride == 0 && token / kLogitStride < samples.size()) samples[token / kLogitStride] = logprob;
      }
      append_centred(samples, actual);
      append_centred(recorded, expected);
    }
    return relative_error(actual, expected);
  }

  const TemporaryFolder folder_;
  const std::string source_ = folder_ / "";
  const json expected_ = recorded_vision(GetParam() + "_question");
  std::vector<Image> images_;
};

// Idefics3's image is cut into six tiles and a seventh for the whole. The others get two images of one tile each.
INSTANTIATE_TEST_SUITE_P(Models, ImageQuestions, testing::Values("llava", "idefics3", "smolvlm"),
                         [](const auto& name) { return name.param; });

TEST_P(ImageQuestions, GiveTransformersLogitsOnOneAndThreeNodes) {
  for (const size_t workers : {0, 2}) {
    EXPECT_LT(error_of_logits(answer(expected_["answer"].size(), Workers(workers))), kTolerance) << workers;
  }
}

TEST_P(ImageQuestions, AnotherImageIsFarOutsideTheTolerance) {
  std::vector<uint8_t>& pixels = images_[0].pixels;
  std::ranges::reverse(pixels);
  EXPECT_GT(error_of_logits(answer(1, Workers(0))), 10 * kTolerance);
}

/// Its tower is Q80, which could tip the near ties among later tokens.
TEST_P(ImageQuestions, TheCommandGivesTransformersPromptAndFirstToken) {
  const Workers workers(2);
  Words command = Words{"inference", "--model", source_, "--prompt", expected_["question"], "--steps", "1"} +
                  Words{"--weights-float-type", "f32", "--split", "even", "--nthreads", "1", "--temperature", "0"};
  for (size_t index = 0; index < images_.size(); ++index) {
    const std::string file = folder_ / fmt::format("{}.png", index);
    std::ofstream(file, std::ios::binary) << png_file(images_[index]);
    command = command + Words{"--image", file};
  }
  const json result = json_of(command + workers.flags());
  EXPECT_EQ(result["prompt_tokens"], expected_["prompt"]);
  EXPECT_EQ(result["tokens"], json::array({expected_["answer"][0]}));
}

}  // namespace
}  // namespace dllama
