#pragma once

#include <array>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/system/function_ref.h"
#include "root/text/byte_pair.h"
#include "root/text/marked_text.h"
#include "root/text/splitter.h"
#include "root/text/vocabulary.h"

namespace dllama {

inline constexpr size_t kLongestText = size_t{256} << 20U;

struct TokensWithPlaces {
  std::vector<Token> tokens;
  /// For each placeholder, the index of the token that follows it.
  std::vector<size_t> places;
};

class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

  /// Ids from here on are padding in the model's matrices.
  [[nodiscard]] size_t size() const { return vocabulary_.tokens.size(); }

  /// The token that starts every sequence, if the model wants one.
  [[nodiscard]] std::optional<Token> begin_token() const;
  [[nodiscard]] bool is_end(Token token) const;

  /// Starts with the begin token if there is one, and with only one if the text spells it too. Control tokens that
  /// the text spells become those tokens. Throws Error unless the text is UTF-8 of at most kLongestText bytes.
  [[nodiscard]] std::vector<Token> encode(std::string_view text) const;

  /// For each token, whether only a template may write it: the control tokens, and the added tokens that
  /// `template_text` spells, other than white space.
  [[nodiscard]] std::vector<bool> reserved_by(std::string_view template_text) const;

  /// Like encode, but a reserved token is made only where all its bytes are marked. A marked `placeholder`, unless
  /// that is empty, parts the text as an added token would, and becomes a place and no token.
  [[nodiscard]] TokensWithPlaces encode_marked(const MarkedText& text, const std::vector<bool>& reserved,
                                               std::string_view placeholder = {}) const;

  /// The bytes to print, which need not be whole characters.
  [[nodiscard]] std::string_view text_of(Token token) const;

 private:
  /// The longest added or control token that starts the text and is allowed.
  [[nodiscard]] std::optional<Token> added_token_at(std::string_view text, FunctionRef<bool(Token)> allows) const;
  /// `token_at` gives the added token or the placeholder that starts at an offset.
  [[nodiscard]] TokensWithPlaces encode_around(std::string_view text, std::string_view placeholder,
                                               FunctionRef<std::optional<Token>(size_t)> token_at) const;
  void encode_plain(std::string_view text, bool at_start, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  Splitter splitter_;
  BytePairEncoder byte_pairs_;
  std::unordered_map<std::string_view, Token> added_tokens_;
  /// The sizes of the added tokens that start with each byte, longest first.
  std::array<std::set<size_t, std::greater<>>, 256> added_sizes_;
};

}  // namespace dllama
