#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "root/text/flat_table.h"
#include "root/text/vocabulary.h"

namespace dllama {

/// Byte-pair encoding of one word, in time that grows with its size. The vocabulary must outlive it.
class BytePairEncoder {
 public:
  explicit BytePairEncoder(const Vocabulary& vocabulary);

  void encode(std::string_view word, std::vector<Token>& tokens) const;

 private:
  static constexpr Token kNoToken = UINT32_MAX;

  struct Symbol {
    Token token;
    /// A symbol that was merged into its left neighbour is empty.
    uint32_t size;
    uint32_t offset;
    uint32_t previous;
    uint32_t next;
  };

  struct Merge {
    /// Lower merges first.
    float rank;
    Token token;
  };

  [[nodiscard]] Token find(std::string_view text) const;
  [[nodiscard]] std::optional<Merge> listed_merge(Token left, Token right) const;
  [[nodiscard]] std::optional<Merge> find_merge(std::string_view word, const Symbol& left, const Symbol& right) const;
  void cut_symbols(std::string_view word, std::vector<Symbol>& symbols) const;
  /// What the word merges into. Valid until this thread's next call.
  [[nodiscard]] std::span<const Symbol> merged(std::string_view word) const;
  void encode_in_windows(std::string_view word, std::vector<Token>& tokens) const;

  const Vocabulary& vocabulary_;
  FlatTable<Token> tokens_by_text_;
  FlatTable<Merge> merges_by_pair_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace dllama
