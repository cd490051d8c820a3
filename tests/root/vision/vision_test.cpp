// Against values that tests/data/make_vision.py recorded from Pillow and transformers.
#include "root/vision/vision.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "common/model/local_node.h"
#include "root/files/open.h"
#include "root/generate/prompt.h"
#include "root/text/chat_template.h"
#include "tests/support/errors.h"
#include "tests/support/numbers.h"
#include "tests/support/process.h"
#include "tests/support/vision_models.h"

namespace dllama {
namespace {

using nlohmann::json;

/// Keys and values are held as F16, whatever the matrices are.
constexpr double kFloatTolerance = 2e-3;

PreparedImage prepare(const Vision& vision, const json& size) {
  return vision.prepare(bytes_of(png_file(made_up_image(size[0], size[1]))));
}

std::vector<Tile> tiles_of(const PreparedImage& image) {
  std::vector<Tile> tiles;
  for (const auto& piece : image.pieces) {
    if (const auto* tile = std::get_if<Tile>(&piece)) tiles.push_back(*tile);
  }
  return tiles;
}

json checksums_of(const PreparedImage& image) {
  json sums;
  for (const Tile& tile : tiles_of(image)) sums.push_back(checksum(std::as_bytes(std::span(tile.image.pixels))));
  return sums;
}

void expect_recorded(Vision& vision, const json& recorded, double tolerance) {
  for (const json& image : recorded["images"]) {
    EXPECT_EQ(checksums_of(prepare(vision, image["size"])), image["checksums"]) << image["size"];
  }
  const std::vector<Tile> tiles = tiles_of(prepare(vision, recorded["images"][0]["size"]));
  ASSERT_EQ(tiles.size(), recorded["rows"].size());
  for (size_t i = 0; i < tiles.size(); ++i) {
    const std::span<const float> rows = vision.encode(tiles[i]);
    EXPECT_EQ(rows.size(), tiles[i].rows * kRecordedWidth);
    EXPECT_LT(sampled_error(rows, recorded["rows"][i]), tolerance) << i;
  }
}

class Towers : public testing::Test {
 protected:
  std::unique_ptr<Vision> from_folder(const json& recorded, WeightType type = WeightType::F32) {
    write_vision_folder(recorded, folder_ / "model");
    return open_vision(folder_ / "model", "", node_, kRecordedWidth, type);
  }

  std::unique_ptr<Vision> from_mmproj(const GgufDraft& draft, size_t width = kRecordedWidth) {
    draft.write(folder_ / "mmproj");
    return open_vision("unread.gguf", folder_ / "mmproj", node_, width, WeightType::F32);
  }

  static void expect_refusal(FunctionRef<void()> action, const std::string& reason) {
    EXPECT_TRUE(holds(error_of(action), reason));
  }

  TemporaryFolder folder_;
  LocalNode node_{{.threads = 2}};
};

TEST_F(Towers, FoldersMatchTransformers) {
  for (const char* name : {"llava", "llava_padded", "idefics", "idefics_whole"}) {
    SCOPED_TRACE(name);
    const json recorded = recorded_vision(name);
    expect_recorded(*from_folder(recorded), recorded, kFloatTolerance);
    expect_recorded(*from_folder(recorded, WeightType::Q80), recorded, 0.04);
  }
}

TEST_F(Towers, NewerAndOlderMmprojFilesMatchTransformers) {
  for (const char* name : {"llava_padded", "idefics"}) {
    for (const bool is_older : {false, true}) {
      SCOPED_TRACE(testing::Message() << name << ' ' << is_older);
      const json recorded = recorded_vision(name);
      expect_recorded(*from_mmproj(mmproj_draft(recorded, is_older)), recorded, kFloatTolerance);
    }
  }
}

TEST_F(Towers, TheProcessorsOwnFileComesFirst) {
  write_vision_folder(recorded_vision("llava"), folder_ / "model");
  const json padded = recorded_vision("llava_padded");
  write_file_atomically(folder_ / "model/processor_config.json", json{{"image_processor", padded["processor"]}}.dump());
  expect_recorded(*from_folder(recorded_vision("llava")), padded, kFloatTolerance);
}

TEST_F(Towers, ASliverOfAnImageIsOneTile) {
  for (const char* name : {"llava", "llava_padded"}) {
    const auto vision = from_folder(recorded_vision(name));
    for (const json& size : {json{kLongestSide, 1}, json{1, kLongestSide}, json{1, 1}}) {
      EXPECT_EQ(tiles_of(prepare(*vision, size)).at(0).image.pixels.size(), 126 * 126 * kChannels);
    }
  }
}

TEST_F(Towers, ATileIsEncodedOnceAndTheWarmUpIsCountedApart) {
  const auto vision = from_folder(recorded_vision("llava"));
  EXPECT_EQ(vision->figures().tiles, 0);
  EXPECT_GT(vision->figures().warm_up_seconds, 0);
  const auto rows_for = [&](size_t width) {
    const std::span<const float> rows = vision->encode(tiles_of(prepare(*vision, {width, 40})).at(0));
    return std::vector(rows.begin(), rows.end());
  };
  const std::vector<float> first = rows_for(50);
  EXPECT_NE(rows_for(51), first);
  EXPECT_EQ(rows_for(50), first);
  EXPECT_EQ(vision->figures().tiles, 2);
  EXPECT_EQ(vision->figures().patches, 2 * 81);
}

TEST_F(Towers, ImagesGoToTheirPlacesWithTheirMarkers) {
  const auto vision = from_folder(recorded_vision("idefics_whole"));
  write_dllama_tokenizer(test_tokens(300), folder_ / "tokenizer");
  const Tokenizer tokenizer(open_vocabulary(folder_ / "tokenizer"));
  const std::vector images{prepare(*vision, {30, 20}), prepare(*vision, {20, 30})};
  const Prompt prompt = with_images(tokenizer.encode("abc"), std::vector<size_t>{2, 4}, images, tokenizer, *vision);

  const std::string image =
      "<fake_token_around_image><global-img>" + std::string(4, '\0') + "<fake_token_around_image>";
  EXPECT_EQ(prompt.tokens, tokenizer.encode("a" + image + "bc" + image));
  ASSERT_EQ(prompt.images.size(), 2);
  EXPECT_EQ(prompt.images[0].position, 2 + image.find('\0'));
  EXPECT_NE(prompt.images[0].key, prompt.images[1].key);
  EXPECT_EQ(vision->figures().tiles, 0);
  EXPECT_EQ(prompt.images[1].embed().size(), prompt.images[1].count * kRecordedWidth);
  expect_refusal([&] { with_images({}, {}, images, tokenizer, *vision); }, "places for 0 images");
}

TEST_F(Towers, FallbackTemplatesWriteWhatTheModelsExpect) {
  write_dllama_tokenizer(test_tokens(300), folder_ / "tokenizer");
  const Tokenizer tokenizer(open_vocabulary(folder_ / "tokenizer"));
  const auto messages = nlohmann::ordered_json::parse(R"([
    {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "What?"}]},
    {"role": "assistant", "content": "A cat."}, {"role": "user", "content": "Why?"}])");
  const auto text_for = [&](const char* name) {
    const ChatTemplate chat(std::string(from_folder(recorded_vision(name))->fallback_chat_template()), tokenizer);
    const ChatPrompt prompt = chat.render({messages, nullptr, nullptr});
    EXPECT_EQ(prompt.image_places.size(), 1);
    return prompt.text;
  };
  EXPECT_EQ(text_for("llava"), "USER: <image>\nWhat? ASSISTANT: A cat.<|eot_id|>USER: Why? ASSISTANT:");
  EXPECT_EQ(text_for("idefics"),
            "<|begin_of_text|>User:<image>What?<end_of_utterance>\nAssistant: A cat.<end_of_utterance>\n"
            "User: Why?<end_of_utterance>\nAssistant:");
}

TEST_F(Towers, AModelWithoutOneGivesNothing) {
  json recorded = recorded_vision("llava");
  recorded["config"] = {{"model_type", "llama"}};
  EXPECT_EQ(from_folder(recorded), nullptr);
  EXPECT_EQ(open_vision("unread.gguf", "", node_, kRecordedWidth), nullptr);
}

TEST_F(Towers, AModelWithOneOfAnotherFamilyIsLeftItsText) {
  json recorded = recorded_vision("llava");
  recorded["config"]["model_type"] = "gemma3";
  testing::internal::CaptureStderr();
  EXPECT_EQ(from_folder(recorded), nullptr);
  expect_refusal([&] { open_vision("unread.gguf", folder_ / "model", node_, kRecordedWidth); },
                 "no supported vision tower");
  EXPECT_TRUE(holds(testing::internal::GetCapturedStderr(), "the vision tower of gemma3"));
}

TEST_F(Towers, WhatDoesNotFitIsRefusedByName) {
  const GgufDraft good = mmproj_draft(recorded_vision("llava"), false);
  expect_refusal([&] { from_mmproj(good, 4096); }, "width 128, but this one's is 4096");
  const std::vector<std::tuple<std::string, GgufDraft::Value, std::string>> changes{
      {"general.architecture", "llama", "not an mmproj file"},
      {"clip.projector_type", "gemma3", "projector gemma3 is not supported"},
      {"clip.vision.mm_patch_merge_type", "spatial_unpad", "LLaVA 1.6"},
      {"clip.vision.patch_size", 0U, "patches of 0"},
      {"clip.vision.image_size", 140U, "v.position_embd.weight is 82 x 64"},
      {"clip.vision.attention.head_count", 3U, "3 heads"},
      {"clip.vision.feature_layer", 3U, "v.blk.2.ln1.weight is missing"},
      {"clip.vision.image_std", std::vector{1.0F, 0.0F, 1.0F}, "deviation of 0"}};
  for (const auto& [key, value, reason] : changes) {
    GgufDraft draft = good;
    draft.values[key] = value;
    expect_refusal([&] { from_mmproj(draft); }, reason);
  }
  GgufDraft damaged = good;
  damaged.tensors["mm.2.bias"].stored =
      StoredTensor::of_values({1, kRecordedWidth}, std::vector<float>(kRecordedWidth, NAN));
  expect_refusal([&] { from_mmproj(damaged); }, "damaged");
  json recorded = recorded_vision("llava");
  recorded["config"]["vision_config"]["model_type"] = "pixtral";
  expect_refusal([&] { from_folder(recorded); }, "a pixtral tower is not supported");
}

TEST_F(Towers, TheRealSmolVlmMatchesTransformers) {
  constexpr size_t kRealWidth = 576;
  const json recorded = recorded_vision("real");
  std::unique_ptr<Vision> exact;
  std::unique_ptr<Tokenizer> tokenizer;
  try {
    exact = open_vision(recorded["model"], "", node_, kRealWidth, WeightType::F32);
    tokenizer = std::make_unique<Tokenizer>(open_vocabulary(recorded["model"]));
  } catch (const Error& failure) {
    if (!is_hub_out_of_reach(failure)) throw;
    GTEST_SKIP() << "Skipped, since the model hub is out of reach: " << failure.what();
  }
  const PreparedImage image = prepare(*exact, recorded["size"]);
  EXPECT_EQ(checksums_of(image), recorded["checksums"]);
  const std::vector places{tokenizer->encode("User:").size()};
  const Prompt prompt = with_images(tokenizer->encode("User:What?"), places, {image}, *tokenizer, *exact);
  EXPECT_EQ(json(prompt.tokens), recorded["tokens"]);
  const std::span<const float> rows = prompt.images.back().embed();
  EXPECT_LT(sampled_error(rows, recorded["last_rows"]), 0.01);
  // That is a cosine similarity of 0.999.
  EXPECT_LT(relative_error(open_vision(recorded["model"], "", node_, kRealWidth)->encode(tiles_of(image).back()), rows),
            0.0447);
}

}  // namespace
}  // namespace dllama
