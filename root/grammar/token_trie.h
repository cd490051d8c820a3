#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "root/text/vocabulary.h"

namespace dllama {

/// A vocabulary's printed tokens, by their bytes. Build one for a model; any number of threads may read it.
class TokenTrie {
 public:
  /// The vocabulary must outlive the trie.
  explicit TokenTrie(const Vocabulary& vocabulary);

  [[nodiscard]] const Vocabulary& vocabulary() const { return *vocabulary_; }
  /// The control tokens that spell a marker, each with its index in kMarkers.
  [[nodiscard]] std::span<const std::pair<Token, size_t>> markers() const { return markers_; }
  [[nodiscard]] bool is_end(Token token) const;
  /// Whether the token adds text to an answer. Only such tokens are in the trie.
  [[nodiscard]] bool is_printed(Token token) const;

  /// A bit for each token whose bytes lead from `start` through `step(state, byte)` without reaching state 0.
  template <typename Step>
  [[nodiscard]] std::vector<uint32_t> mask(uint32_t start, Step step) const {
    std::vector<uint32_t> bits(words_ + 1);
    std::vector<uint32_t> states(longest_ + 1, start);
    for (size_t index = 0; index < nodes_.size();) {
      const Node& node = nodes_[index];
      const uint32_t state = step(states[node.depth], node.byte);
      if (state == 0) {
        index = node.subtree_end;
        continue;
      }
      states[node.depth + 1] = state;
      bits[node.token / 32] |= 1U << (node.token % 32);
      ++index;
    }
    for (const auto& [twin, first] : twins_)
      bits[twin / 32] |= ((bits[first / 32] >> (first % 32)) & 1U) << (twin % 32);
    bits.pop_back();
    return bits;
  }

 private:
  struct Node {
    /// Where no token ends, a bit in a spare word past the mask, which saves the walk a branch.
    uint32_t token;
    uint32_t subtree_end;
    uint32_t depth;
    uint8_t byte;
  };

  const Vocabulary* vocabulary_;
  size_t words_;
  size_t longest_ = 0;
  /// Each node comes just before its subtree.
  std::vector<Node> nodes_;
  /// Tokens with the same bytes as an earlier one, and that one.
  std::vector<std::pair<uint32_t, uint32_t>> twins_;
  std::vector<std::pair<Token, size_t>> markers_;
};

}  // namespace dllama
