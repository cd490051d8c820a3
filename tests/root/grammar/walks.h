// Ways to try a constraint, over the toy vocabulary.
#pragma once

#include <gtest/gtest.h>

#include "root/grammar/answer_constraint.h"
#include "tests/support/errors.h"
#include "tests/support/toy_vocabulary.h"

namespace dllama {

inline const TokenTrie& toy_trie() {
  static const Vocabulary vocabulary = toy_vocabulary();
  static const TokenTrie trie(vocabulary);
  return trie;
}

inline bool is_allowed(Constraint& constraint, Constraint::State state, Token token) {
  return (constraint.allowed(state)[token / 32] >> (token % 32) & 1U) != 0;
}

/// Whether the tokens and then an end token may come. Checks that the masks say the same.
inline bool accepts(Constraint& constraint, std::vector<Token> tokens) {
  tokens.push_back(kToyEnd);
  Constraint::State state = constraint.start();
  for (const Token token : tokens) {
    const std::optional<Constraint::State> next = constraint.after(state, token);
    EXPECT_EQ(is_allowed(constraint, state, token), next.has_value());
    if (!next) return false;
    state = *next;
  }
  return true;
}

/// Checks that the verdict is the same however the text is cut into tokens.
inline bool accepts(Constraint& constraint, std::string_view text) {
  const std::vector<uint8_t> bytes(text.begin(), text.end());
  const bool verdict = accepts(constraint, std::vector<Token>(bytes.begin(), bytes.end()));
  std::mt19937 random(1);
  for (int round = 0; round < 8; ++round) {
    EXPECT_EQ(accepts(constraint, cut_at_random(text, toy_trie().vocabulary(), random)), verdict) << text;
  }
  return verdict;
}

/// A whole answer drawn from the masks. It leans to markers, and more and more to closing what is open.
inline std::vector<Token> random_answer(Constraint& constraint, std::mt19937& random) {
  const Token size = toy_trie().vocabulary().tokens.size();
  std::vector<Token> tokens;
  Constraint::State state = constraint.start();
  while (tokens.empty() || !toy_trie().is_end(tokens.back())) {
    std::vector<Token> choices;
    std::vector<Token> favoured;
    const std::span<const uint32_t> mask = constraint.allowed(state);
    for (Token token = 0; token < size; ++token) {
      if ((mask[token / 32] >> (token % 32) & 1U) == 0) continue;
      choices.push_back(token);
      const bool is_marker = token > kToyUnused && token <= kToyUnused + kMarkers.size();
      if (is_marker || token == '"' || token == ']' || token == '}' || token == kToyEnd) favoured.push_back(token);
    }
    if (choices.empty() || tokens.size() > 5000) throw Error("the answer cannot end");
    if (!favoured.empty() && random() % 300 < 30 + tokens.size()) choices = favoured;
    tokens.push_back(choices[random() % choices.size()]);
    const std::optional<Constraint::State> next = constraint.after(state, tokens.back());
    if (!next) throw Error("token {} is in the mask, but may not come", tokens.back());
    state = *next;
  }
  return tokens;
}

inline std::string refusal(const AnswerFormat& format) {
  return error_of([&] { make_constraint(format, toy_trie()); });
}

inline testing::AssertionResult is_refused(const AnswerFormat& format, const std::string& words) {
  return holds(refusal(format), words);
}

}  // namespace dllama
