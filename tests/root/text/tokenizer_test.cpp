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

/// Joins the best pair, the leftmost of equals, until none is left. Every token's text must be unique.
std::vector<Token> merged_plainly(const std::vector<TokenEntry>& tokens, std::vector<Token> word) {
  std::map<std::string, Token> ids;
  for (Token id = 0; id < tokens.size(); ++id) ids[tokens[id].text] = id;
  std::vector<std::vector<std::optional<Token>>> joined(tokens.size());
  for (Token left = 0; left < tokens.size(); ++left) {
    for (const TokenEntry& right : tokens) {
      const auto found = ids.find(tokens[left].text + right.text);
      joined[left].push_back(found == ids.end() ? std::nullopt : std::optional(found->second));
    }
  }
  for (;;) {
    std::optional<Token> best;
    ptrdiff_t place = 0;
    for (ptrdiff_t at = 0; at + 1 < std::ssize(word); ++at) {
      const std::optional<Token> token = joined[word[at]][word[at + 1]];
      if (token && (!best || tokens[*token].score > tokens[*best].score)) std::tie(best, place) = std::pair(token, at);
    }
    if (!best) return word;
    *word.erase(word.begin() + place) = *best;
  }
}

TEST(Tokenizers, ALongWordMergesAsOneWhole) {
  std::mt19937 random(1);
  for (int turn = 0; turn < 6; ++turn) {
    Vocabulary vocabulary{.tokens = {{"a", TokenKind::Normal}, {"é", TokenKind::Normal}}, .sentence_piece = true};
    std::vector<TokenEntry>& tokens = vocabulary.tokens;
    for (std::set<std::string> texts; texts.size() < 40;) {
      std::string text = tokens[random() % tokens.size()].text;
      text += tokens[random() % tokens.size()].text;
      if (text.size() < 12 && texts.insert(text).second)
        tokens.push_back({text, TokenKind::Normal, static_cast<float>(random() % 20)});
    }
    std::vector<Token> letters(2500);
    std::string word;
    for (Token& letter : letters) word += tokens[letter = random() % 2].text;
    EXPECT_EQ(Tokenizer(vocabulary).encode(word), merged_plainly(tokens, letters));
  }
}

TEST(Tokenizers, TheEndOfALongWordCanDecideItsStart) {
  // All the characters differ, and each pair of neighbours scores higher than the one before.
  for (const Token size : {1200, 1201}) {
    Vocabulary vocabulary{.sentence_piece = true};
    std::string word;
    for (Token at = 0; at < size; ++at) {
      word += to_utf8(0x4E00 + at);
      vocabulary.tokens.push_back({to_utf8(0x4E00 + at), TokenKind::Normal});
      vocabulary.tokens.push_back(
          {to_utf8(0x4E00 + at) + to_utf8(0x4E01 + at), TokenKind::Normal, static_cast<float>(at)});
    }
    std::vector<Token> expected(size % 2, 0);
    for (Token at = size % 2; at < size; at += 2) expected.push_back(2 * at + 1);
    EXPECT_EQ(Tokenizer(vocabulary).encode(word), expected);
  }
}

TEST(Tokenizers, GemmasAddedRunsOfSpacesAreSpaces) {
  const TemporaryFolder folder;
  write_file_atomically(folder / "tokenizer.json", R"({
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    "added_tokens": [{"id": 2, "content": "▁▁", "normalized": false, "special": false}],
    "model": {"byte_fallback": true, "vocab": {"a": 0, "▁": 1, "▁▁": 2}, "merges": [["▁", "▁"]]}})");
  const Tokenizer tokenizer(open_vocabulary(folder / "tokenizer.json"));
  EXPECT_EQ(tokenizer.encode("a  a"), (std::vector<Token>{0, 2, 0}));
  EXPECT_EQ(tokenizer.text_of(2), "  ");
}

TEST(Normalising, SortsAndComposesMarksInRunsOfAnyLength) {
  EXPECT_EQ(to_nfc("e\u0301 a\u0302\u0323"), "é \u1EAD");
  const auto marks = [](size_t count, std::string_view unit) {
    return replace_all(std::string(count, '.'), ".", unit);
  };
  EXPECT_TRUE(to_nfc(marks(128'000, "\u0301\u0323")) == marks(1000, marks(128, "\u0323") + marks(128, "\u0301")));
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
