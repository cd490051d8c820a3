// Files as people and their tools save, copy and name them.
#include <nlohmann/json.hpp>

#include "root/files/open.h"
#include "root/files/text_file.h"
#include "tests/support/errors.h"
#include "tests/support/model_writers.h"
#include "tests/support/process.h"
#include "tests/support/test_model.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

std::string utf16_of(std::string_view ascii) {
  std::string bytes;
  for (const char letter : ascii) bytes += {letter, '\0'};
  return bytes;
}

class SavedFiles : public testing::Test {
 protected:
  SavedFiles() {
    write_huggingface_folder(make_test_model(kSmallShape, WeightType::F32), model_, 2);
    write_file_atomically(model_ / "tokenizer_config.json", R"({"chat_template": "own"})");
    write_file_atomically(model_ / "generation_config.json", R"({"eos_token_id": [7]})");
  }

  static void expect_clean_result(const std::string& source) {
    EXPECT_EQ(open_model(source).spec.layers, 2);
    const Vocabulary vocabulary = open_vocabulary(source);
    EXPECT_EQ(vocabulary.tokens.size(), 300);
    EXPECT_EQ(vocabulary.chat_template, "own");
    EXPECT_EQ(vocabulary.end_tokens.back(), 7);
  }

  [[nodiscard]] std::string error_opening() const {
    return error_of([&] {
      open_model(model_);
      open_vocabulary(model_);
    });
  }

  [[nodiscard]] std::string error_with(const char* name, const std::string& content) const {
    const std::string clean = read_file(model_ / name);
    write_file_atomically(model_ / name, content);
    std::string message = error_opening();
    write_file_atomically(model_ / name, clean);
    return message;
  }

  static constexpr std::array kJsonFiles{"config.json", "tokenizer.json", "tokenizer_config.json",
                                         "generation_config.json", "model.safetensors.index.json"};
  const TemporaryFolder folder_;
  const Path model_ = folder_ / "mon modèle";
};

TEST_F(SavedFiles, JsonMayHaveAByteOrderMarkAndCrlf) {
  for (const char* name : kJsonFiles)
    write_file_atomically(model_ / name, "\uFEFF\r\n" + read_file(model_ / name) + " \r\n");
  expect_clean_result(model_ / "");
  EXPECT_EQ(open_vocabulary(model_ / "tokenizer.json").tokens.size(), 300);
}

TEST_F(SavedFiles, Utf16IsRefusedWithOrWithoutItsMark) {
  for (const std::string mark : {"\xFF\xFE", ""}) {
    for (const char* name : kJsonFiles)
      EXPECT_TRUE(holds(error_with(name, mark + utf16_of("{}")), fmt::format(": {} is not UTF-8", name)));
    write_file_atomically(folder_ / "prompt", mark + utf16_of("Hello"));
    EXPECT_TRUE(holds(error_of([&] { read_text_file(folder_ / "prompt", 100); }), "save it as UTF-8"));
  }
}

TEST_F(SavedFiles, LinksAreFollowedAndABrokenOneIsNamed) {
  fs::rename(model_, folder_ / "blobs");
  fs::create_directory(model_);
  for (const Path& blob : fs::directory_iterator(folder_ / "blobs"))
    fs::create_symlink("../blobs" / blob.filename(), model_ / blob.filename());
  expect_clean_result(model_);
  fs::remove(folder_ / "blobs/generation_config.json");
  EXPECT_TRUE(holds(error_opening(), "is a link to ../blobs/generation_config.json, which is missing"));
}

TEST_F(SavedFiles, AWrongValueOrFileIsNamed) {
  EXPECT_TRUE(holds(error_with("generation_config.json", R"({"eos_token_id": "2"})"),
                    R"(eos_token_id in generation_config.json cannot be "2")"));
  EXPECT_TRUE(holds(error_with("config.json", "{}"), "config.json: the setting model_type is missing"));
  EXPECT_TRUE(holds(error_with("model.safetensors.index.json", "{}"), "index.json has no weight_map"));
  EXPECT_TRUE(holds(error_with("model.safetensors.index.json", R"({"weight_map": {"a": 1}})"), "1, which is no file"));
  EXPECT_TRUE(holds(error_of([&] { open_vocabulary(model_ / "tokenizer_config.json"); }), "lists no tokens"));
  edit_json(model_ / "tokenizer.json", {{"model", {{"vocab", {{"a", "97"}}}}}});
  EXPECT_TRUE(holds(error_opening(), R"(tokenizer.json: the id of the token a cannot be "97")"));
}

}  // namespace
}  // namespace dllama
