#include "root/text/tokenizer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/system/error.h"
#include "root/text/families.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

/// Many files list only some of their model's end tokens.
constexpr std::array<std::string_view, 7> kEndNames{"</s>",          "<|end_of_text|>", "<|eot_id|>",   "<|eom_id|>",
                                                    "<|endoftext|>", "<|im_end|>",      "<end_of_turn>"};

constexpr Token kPlaceholder = std::numeric_limits<Token>::max();

bool has_space_after_letter(const TokenEntry& token) {
  return token.kind == TokenKind::Normal &&
         token.text.find(' ', token.text.find_first_not_of(' ')) != std::string::npos;
}

Vocabulary completed(Vocabulary vocabulary) {
  std::vector<TokenEntry>& tokens = vocabulary.tokens;
  while (!tokens.empty() && tokens.back().kind == TokenKind::Unused) tokens.pop_back();
  if (tokens.empty()) throw Error("the tokenizer has no tokens");
  if (vocabulary.begin_token >= tokens.size()) {
    throw Error("the tokenizer begins with token {} but has only {}", vocabulary.begin_token.value(), tokens.size());
  }
  for (Token token = 0; token < tokens.size(); ++token) {
    if (std::isnan(tokens[token].score)) throw Error("the tokenizer's score for token {} is not a number", token);
    if (tokens[token].kind == TokenKind::Control && std::ranges::contains(kEndNames, tokens[token].text)) {
      vocabulary.end_tokens.push_back(token);
    }
  }
  // SentencePiece merges over the whole text. Where no token can span the start of a word, cutting there is the
  // same, and far quicker.
  if (vocabulary.sentence_piece && !vocabulary.takes_whole_words &&
      std::ranges::none_of(tokens, has_space_after_letter)) {
    vocabulary.split_patterns.emplace_back(" +[^ ]*");
  }
  return vocabulary;
}

}  // namespace

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : vocabulary_(completed(std::move(vocabulary))), splitter_(vocabulary_.split_patterns), byte_pairs_(vocabulary_) {
  for (Token token = 0; token < size(); ++token) {
    const TokenEntry& entry = vocabulary_.tokens[token];
    const bool added = entry.kind == TokenKind::Added || entry.kind == TokenKind::Control;
    if (!added || entry.text.empty() || find_invalid_utf8(entry.text)) continue;
    added_tokens_.emplace(entry.text, token);
    added_sizes_[static_cast<uint8_t>(entry.text[0])].insert(entry.text.size());
  }
}

std::optional<Token> Tokenizer::begin_token() const {
  return vocabulary_.adds_begin_token ? vocabulary_.begin_token : std::nullopt;
}

bool Tokenizer::is_end(Token token) const { return std::ranges::contains(vocabulary_.end_tokens, token); }

std::string_view Tokenizer::text_of(Token token) const {
  const TokenEntry& entry = vocabulary_.tokens.at(token);
  if (entry.kind == TokenKind::Control || entry.kind == TokenKind::Unused) return {};
  return entry.text;
}

std::optional<Token> Tokenizer::added_token_at(std::string_view text, FunctionRef<bool(Token)> allows) const {
  for (const size_t size : added_sizes_[static_cast<uint8_t>(text[0])]) {
    if (size > text.size()) continue;
    const auto entry = added_tokens_.find(text.substr(0, size));
    if (entry != added_tokens_.end() && allows(entry->second)) return entry->second;
  }
  return std::nullopt;
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  const auto token_at = [&](size_t at) { return added_token_at(text.substr(at), [](Token) { return true; }); };
  return encode_around(text, {}, token_at).tokens;
}

std::vector<bool> Tokenizer::reserved_by(std::string_view template_text) const {
  std::vector<bool> reserved(size());
  for (Token token = 0; token < size(); ++token) reserved[token] = vocabulary_.tokens[token].kind == TokenKind::Control;
  const auto is_new_word = [&](Token token) {
    return !reserved[token] && !without_leading_space(vocabulary_.tokens[token].text).empty();
  };
  for (size_t at = 0; at < template_text.size(); ++at) {
    while (const auto token = added_token_at(template_text.substr(at), is_new_word)) reserved[*token] = true;
  }
  return reserved;
}

TokensWithPlaces Tokenizer::encode_marked(const MarkedText& text, const std::vector<bool>& reserved,
                                          std::string_view placeholder) const {
  return encode_around(text.text(), placeholder, [&](size_t at) -> std::optional<Token> {
    if (!placeholder.empty() && text.has_marked_at(at, placeholder)) return kPlaceholder;
    return added_token_at(std::string_view(text.text()).substr(at), [&](Token token) {
      return !reserved[token] || text.is_marked(at, vocabulary_.tokens[token].text.size());
    });
  });
}

TokensWithPlaces Tokenizer::encode_around(std::string_view text, std::string_view placeholder,
                                          FunctionRef<std::optional<Token>(size_t)> token_at) const {
  if (text.size() > kLongestText) throw Error("the text is longer than {} MB", kLongestText >> 20U);
  if (const auto offset = find_invalid_utf8(text)) throw Error("the text is not UTF-8 at byte {}", *offset);
  const TokenEntry placeholder_entry{std::string(placeholder)};
  std::vector<Token> tokens;
  std::vector<size_t> places;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const std::optional<Token> token = token_at(at);
    if (!token) {
      ++at;
      continue;
    }
    const TokenEntry& entry = *token == kPlaceholder ? placeholder_entry : vocabulary_.tokens[*token];
    const std::string_view before = text.substr(start, at - start);
    encode_plain(entry.strips_left ? without_trailing_space(before) : before, start == 0, tokens);
    if (*token == kPlaceholder) {
      places.push_back(tokens.size());
    } else {
      tokens.push_back(*token);
    }
    at += entry.text.size();
    if (entry.strips_right) at = text.size() - without_leading_space(text.substr(at)).size();
    start = at;
  }
  encode_plain(text.substr(start), start == 0, tokens);
  if (const auto begin = begin_token(); begin && (tokens.empty() || tokens[0] != *begin)) {
    tokens.insert(tokens.begin(), *begin);
    for (size_t& place : places) ++place;
  }
  return {std::move(tokens), std::move(places)};
}

void Tokenizer::encode_plain(std::string_view text, bool at_start, std::vector<Token>& tokens) const {
  if (text.empty()) return;
  std::string normal = vocabulary_.normalizes_to_nfc ? to_nfc(text) : std::string(text);
  if (vocabulary_.sentence_piece) normal = unescape_token(normal, true);
  const SpacePrefix prefix = vocabulary_.space_prefix;
  const bool if_missing = prefix == SpacePrefix::WhereMissing || (prefix == SpacePrefix::FirstWhereMissing && at_start);
  if (prefix == SpacePrefix::Always || (if_missing && !normal.starts_with(' '))) normal.insert(normal.begin(), ' ');
  splitter_.split(normal, [&](std::string_view word) { byte_pairs_.encode(word, tokens); });
}

}  // namespace dllama
