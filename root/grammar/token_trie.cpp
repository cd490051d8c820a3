#include "root/grammar/token_trie.h"

#include <algorithm>

#include "root/text/markers.h"

namespace dllama {

TokenTrie::TokenTrie(const Vocabulary& vocabulary)
    : vocabulary_(&vocabulary), words_((vocabulary.tokens.size() + 31) / 32) {
  std::vector<std::pair<std::string_view, Token>> sorted;
  for (Token token = 0; token < vocabulary.tokens.size(); ++token) {
    const TokenEntry& entry = vocabulary.tokens[token];
    if (is_printed(token)) {
      sorted.emplace_back(entry.text, token);
    } else if (entry.kind == TokenKind::Control && !is_end(token)) {
      const size_t marker = std::ranges::find(kMarkers, entry.text) - kMarkers.begin();
      if (marker < kMarkers.size()) markers_.emplace_back(token, marker);
    }
  }
  std::ranges::sort(sorted);

  std::vector<size_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].subtree_end = nodes_.size();
  };
  std::string_view previous;
  for (const auto& [text, token] : sorted) {
    if (text == previous) {
      twins_.emplace_back(token, nodes_.back().token);
      continue;
    }
    climb_to(std::ranges::mismatch(text, previous).in1 - text.begin());
    for (uint32_t depth = path.size(); depth < text.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({static_cast<uint32_t>(words_ * 32), 0, depth, static_cast<uint8_t>(text[depth])});
    }
    nodes_.back().token = token;
    longest_ = std::max(longest_, text.size());
    previous = text;
  }
  climb_to(0);
}

bool TokenTrie::is_end(Token token) const { return std::ranges::contains(vocabulary_->end_tokens, token); }

bool TokenTrie::is_printed(Token token) const {
  if (token >= vocabulary_->tokens.size() || is_end(token)) return false;
  const TokenEntry& entry = vocabulary_->tokens[token];
  return entry.kind != TokenKind::Control && entry.kind != TokenKind::Unused && !entry.text.empty();
}

}  // namespace dllama
