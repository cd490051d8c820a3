// A tokenizer's data, whatever file it came from.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/model/spec.h"

namespace dllama {

inline constexpr size_t kLargestVocabulary = size_t{1} << 22U;

enum class TokenKind : uint8_t {
  /// Made by merging.
  Normal,
  /// Stands for one byte of a character that has no token.
  Byte,
  /// Matched whole before any splitting, and printed.
  Added,
  /// Matched whole before any splitting, and never printed.
  Control,
  /// An id without a token.
  Unused,
};

struct TokenEntry {
  /// The raw bytes, with none of the files' escapes.
  std::string text;
  TokenKind kind = TokenKind::Unused;
  /// Without a list of merges, the pair whose joined text scores highest merges first.
  float score = 0;
  /// Whether an added or control token takes in the white space before it, and after it.
  bool strips_left = false;
  bool strips_right = false;
};

/// Where a space is put before the text between added tokens.
enum class SpacePrefix : uint8_t { Never, Always, WhereMissing, FirstWhereMissing };

struct Vocabulary {
  std::vector<TokenEntry> tokens;
  /// The texts of the pairs that merge, first to last.
  std::optional<std::vector<std::pair<std::string, std::string>>> merges;

  /// SentencePiece merges characters and falls back to byte tokens; otherwise merging starts from bytes.
  bool sentence_piece = false;
  bool normalizes_to_nfc = false;
  SpacePrefix space_prefix = SpacePrefix::Never;
  /// Applied in turn: each match, and each gap between matches, is a word. No merge crosses words.
  std::vector<std::string> split_patterns;
  /// Whether a word that is a token skips merging.
  bool takes_whole_words = false;

  std::optional<Token> begin_token;
  bool adds_begin_token = false;
  /// The first is the one that chat templates call eos_token.
  std::vector<Token> end_tokens;

  /// Jinja; empty if the model has none.
  std::string chat_template;
};

}  // namespace dllama
