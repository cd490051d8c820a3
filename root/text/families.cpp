#include "root/text/families.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "common/system/error.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

std::string cl100k_pattern(std::string_view digits) {
  return fmt::format(
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
      digits);
}

constexpr const char* kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// Byte-level files keep printable bytes as they are, and number the others from U+0100. -1 marks no byte.
constexpr std::array<int, 324> kByteOfLetter = [] {
  std::array<int, 324> bytes{};
  bytes.fill(-1);
  size_t next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool hidden = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173;
    bytes[hidden ? next++ : static_cast<size_t>(byte)] = byte;
  }
  return bytes;
}();

}  // namespace

void apply_family(std::string_view name, Vocabulary& vocabulary) {
  if (name == "llama-bpe" || name == "llama3" || name == "llama-v3") {
    vocabulary.split_patterns = {cl100k_pattern(R"(\p{N}{1,3})")};
    vocabulary.takes_whole_words = true;
    vocabulary.adds_begin_token = true;
  } else if (name == "tekken") {
    vocabulary.split_patterns = {kTekkenPattern};
    vocabulary.takes_whole_words = true;
    vocabulary.adds_begin_token = true;
  } else if (name == "qwen2" || name == "deepseek-r1-qwen") {
    vocabulary.split_patterns = {cl100k_pattern(R"(\p{N})")};
    vocabulary.normalizes_to_nfc = true;
  } else if (name == "smollm") {
    vocabulary.split_patterns = {R"(\p{N})", kGpt2Pattern};
  } else if (name == "gpt-2") {
    vocabulary.split_patterns = {kGpt2Pattern};
  } else {
    throw Error("the pre-tokenizer '{}' is not supported", name);
  }
}

std::string_view recognize_family(const Vocabulary& vocabulary) {
  const std::vector<TokenEntry>& tokens = vocabulary.tokens;
  const auto is_at = [&](size_t id, std::string_view text) { return id < tokens.size() && tokens[id].text == text; };
  if (is_at(128000, "<｜begin▁of▁sentence｜>") ||
      std::ranges::any_of(tokens, [](const auto& token) { return token.text == "<|begin_of_text|>"; })) {
    return "llama-bpe";
  }
  if (is_at(151643, "<|endoftext|>") || is_at(151643, "<｜end▁of▁sentence｜>")) return "qwen2";
  if (is_at(1, "<|im_start|>") && is_at(3, "<repo_name>")) return "smollm";
  if (is_at(1, "<s>") && is_at(999, "<SPECIAL_999>")) return "tekken";
  throw Error(
      "the file names no pre-tokenizer and its vocabulary is of no known family; "
      "give the model's tokenizer.json with --tokenizer");
}

std::string unescape_token(std::string_view text, bool sentence_piece) {
  if (sentence_piece) return replace_all(text, "▁", " ");
  std::string bytes;
  for (std::string_view rest = text; !rest.empty();) {
    const Character letter = first_character(rest);
    if (!letter.code || *letter.code >= kByteOfLetter.size() || kByteOfLetter[*letter.code] < 0)
      return std::string(text);
    bytes += static_cast<char>(kByteOfLetter[*letter.code]);
    rest.remove_prefix(letter.size);
  }
  return bytes;
}

std::string escape_token(std::string_view bytes, bool sentence_piece) {
  if (sentence_piece) return replace_all(bytes, " ", "▁");
  static const std::array<char32_t, 256> letters = [] {
    std::array<char32_t, 256> result{};
    for (size_t letter = 0; letter < kByteOfLetter.size(); ++letter) {
      if (kByteOfLetter[letter] >= 0) result[kByteOfLetter[letter]] = letter;
    }
    return result;
  }();
  std::string text;
  for (const uint8_t byte : bytes) text += to_utf8(letters[byte]);
  return text;
}

std::string_view family_by_patterns(const Vocabulary& vocabulary) {
  for (const std::string_view name : {"llama-bpe", "tekken", "qwen2", "smollm", "gpt-2"}) {
    Vocabulary family;
    apply_family(name, family);
    if (family.split_patterns == vocabulary.split_patterns) return name;
  }
  throw Error("GGUF has no name that dllama knows for this tokenizer's way of splitting words");
}

std::optional<char> spelled_byte(std::string_view text) {
  uint8_t byte = 0;
  if (text.size() != 6 || !text.starts_with("<0x") || !text.ends_with('>') ||
      std::from_chars(&text[3], &text[5], byte, 16).ptr != &text[5]) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

TokenEntry read_merged_token(std::string_view text, bool sentence_piece) {
  if (const std::optional<char> byte = spelled_byte(text); byte && sentence_piece) return {{*byte}, TokenKind::Byte};
  return {unescape_token(text, sentence_piece), TokenKind::Normal};
}

std::pair<std::string, std::string> read_merge(std::string_view text, bool sentence_piece) {
  const size_t space = text.find(' ', 1);
  if (space == std::string_view::npos) throw Error("the merge '{}' is not a pair", text);
  return {unescape_token(text.substr(0, space), sentence_piece),
          unescape_token(text.substr(space + 1), sentence_piece)};
}

}  // namespace dllama
