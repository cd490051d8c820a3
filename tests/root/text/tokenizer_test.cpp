#include "root/text/tokenizer.h"

#include <random>

#include "root/files/open.h"
#include "root/text/families.h"
#include "root/text/utf8.h"
#include "tests/support/expected_tokens.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

using nlohmann::json;

Vocabulary small_vocabulary(const std::string& name) { return open_vocabulary(DLLAMA_TEST_DATA "/" + name + ".json"); }

TEST(Tokenizers, EachKindGivesTheIdsOfHuggingFaceTokenizers) {
  for (const char* name : {"llama3", "llama2", "mistral"})
    expect_recorded_tokens(Tokenizer(small_vocabulary(name)), name);
}

TEST(Tokenizers, AFamilyNameGivesTheSameSplitting) {
  Vocabulary vocabulary = small_vocabulary("llama3");
  vocabulary.takes_whole_words = false;
  apply_family(recognize_family(vocabulary), vocabulary);
  expect_recorded_tokens(Tokenizer(vocabulary), "llama3");
}

TEST(Tokenizers, Llama3KeepsTwoNewlinesAndUnreachableWordsWhole) {
  const Tokenizer tokenizer(small_vocabulary("llama3"));
  EXPECT_EQ(tokenizer.text_of(tokenizer.encode("a\n\nb").at(2)), "\n\n");
  EXPECT_EQ(tokenizer.text_of(tokenizer.encode(" zyzzyva").at(1)), " zyzzyva");
}

TEST(Tokenizers, ThereIsExactlyOneBeginToken) {
  const Tokenizer tokenizer(small_vocabulary("llama3"));
  EXPECT_EQ(tokenizer.encode("<|begin_of_text|>Hi"), tokenizer.encode("Hi"));
}

TEST(Tokenizers, TextSurvivesARoundTripHoweverLongItsRuns) {
  const Tokenizer tokenizer(small_vocabulary("llama3"));
  for (const std::string& text : {std::string(130'000, 'e'), std::string(50'000, '\n'), std::string(300'000, ' ') + "x",
                                  std::string("é\0🦙", 7)}) {
    std::string decoded;
    for (const Token token : tokenizer.encode(text)) decoded += tokenizer.text_of(token);
    EXPECT_TRUE(decoded == text);
  }
  EXPECT_TRUE(holds(error_of([&] { std::ignore = tokenizer.encode("ab\xFF"); }), "not UTF-8 at byte 2"));
}

/// Characters of every UTF-8 length among spaces and words. U+2581 is left out: SentencePiece reads it as a space.
std::string random_text(std::mt19937& random) {
  constexpr std::array<std::pair<uint32_t, uint32_t>, 4> kRanges{
      {{0, 0x80}, {0x80, 0x800}, {0x3000, 0xD800}, {0x10000, 0x110000}}};
  constexpr std::array<const char*, 8> kPieces{" ", "  ", "\n", "\r\n", " the", "'s", "2024", "e\u0301"};
  std::string text;
  for (size_t left = random() % 40; left > 0; --left) {
    const auto [first, end] = kRanges[random() % kRanges.size()];
    text += random() % 2 == 0 ? kPieces[random() % kPieces.size()] : to_utf8(first + random() % (end - first));
  }
  return text;
}

TEST(Tokenizers, RandomTextSurvivesARoundTrip) {
  for (const std::string name : {"llama3", "llama2", "mistral"}) {
    const Tokenizer tokenizer(small_vocabulary(name));
    const std::vector<bool> reserved = tokenizer.reserved_by("");
    std::mt19937 random(1);
    for (int turn = 0; turn < 500; ++turn) {
      const std::string text = random_text(random);
      const std::vector<Token> tokens = tokenizer.encode(text);
      std::string decoded;
      for (const Token token : tokens) decoded += tokenizer.text_of(token);
      const bool gains_space = !text.empty() && (name == "llama2" || (name == "mistral" && text[0] != ' '));
      ASSERT_EQ(decoded, (gains_space ? " " : "") + text) << name;
      ASSERT_EQ(tokenizer.encode_marked(MarkedText::plain(text), reserved).tokens, tokens) << name;
    }
  }
}

/// GGUF and .t files have scores in place of merges, and each converter spells bytes and spaces its own way.
TEST(Tokenizers, SentencePieceMergesByScoreInEveryFile) {
  const TemporaryFolder folder;
  const auto tokens_with = [](bool raw_bytes, const std::string& space) {
    DllamaTokens tokens{{"<unk>", "<s>", "</s>"}, std::vector<float>(259), 1, 2};
    for (int byte = 0; byte < 256; ++byte) {
      tokens.texts.push_back(raw_bytes ? std::string(1, static_cast<char>(byte)) : fmt::format("<0x{:02X}>", byte));
    }
    tokens.texts.insert(tokens.texts.end(), {space, "a", "b", "c", "ab", "bc", space + "a"});
    tokens.scores.insert(tokens.scores.end(), {-9, -9, -9, -9, -2, -1, -3});
    return tokens;
  };
  write_dllama_tokenizer(tokens_with(true, " "), folder / "raw");
  write_dllama_tokenizer(tokens_with(false, " "), folder / "old", true);
  const DllamaTokens spelled = tokens_with(false, "▁");
  write_dllama_tokenizer(spelled, folder / "spelled");
  GgufDraft draft;
  draft.values = {{"tokenizer.ggml.model", "llama"},
                  {"tokenizer.ggml.tokens", spelled.texts},
                  {"tokenizer.ggml.scores", spelled.scores},
                  {"tokenizer.ggml.token_type", std::vector<uint32_t>{2, 3, 3}}};
  draft.write(folder / "gguf");
  for (const char* name : {"raw", "old", "spelled", "gguf"}) {
    const Tokenizer tokenizer(open_vocabulary(folder / name));
    EXPECT_EQ(tokenizer.encode("abc ab\né</s>c"),
              (std::vector<Token>{1, 265, 264, 259, 263, 13, 3 + 0xC3, 3 + 0xA9, 2, 259, 262}))
        << name;
    EXPECT_EQ(tokenizer.text_of(13), "\n");
    EXPECT_TRUE(tokenizer.is_end(2));
  }
}

TEST(Tokenizers, AnUnknownStepIsRefusedByName) {
  const TemporaryFolder folder;
  const auto error_with = [&](const char* patch) {
    std::filesystem::copy_file(DLLAMA_TEST_DATA "/llama3.json", folder / "tokenizer.json",
                               std::filesystem::copy_options::overwrite_existing);
    edit_json(folder / "tokenizer.json", json::parse(patch));
    return error_of([&] { open_vocabulary(folder / ""); });
  };
  EXPECT_TRUE(holds(error_with(R"({"normalizer": {"type": "Lowercase"}})"), "'Lowercase'"));
  EXPECT_TRUE(holds(error_with(R"({"pre_tokenizer": {"type": "Whitespace"}})"), "'Whitespace'"));
  EXPECT_TRUE(holds(error_with(R"({"model": {"type": "Unigram"}})"), "'Unigram'"));
}

TEST(Utf8Streams, JoinSplitCharactersAndReplaceInvalidBytes) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\xA6"), "");
  EXPECT_EQ(stream.push("\x99!"), "🦙!");
  EXPECT_EQ(stream.push("\xFF-\xE2\x82-\xED\xA0\x80"), "�-�-���");
  EXPECT_EQ(stream.push("\xC3"), "");
  EXPECT_EQ(stream.finish(), "�");
  EXPECT_EQ(stream.finish(), "");
}

}  // namespace
}  // namespace dllama
