#include "root/text/byte_pair.h"

#include <xxhash.h>

#include <algorithm>
#include <tuple>

#include "root/text/utf8.h"

namespace dllama {
namespace {

/// In bytes. A longer word is merged a window at a time, which keeps the heap within the processor's cache.
constexpr size_t kWindow = 1024;

uint64_t pair_key(Token left, Token right) { return uint64_t{left} << 32U | right; }

uint64_t text_key(std::string_view text) { return XXH3_64bits(text.data(), text.size()) >> 1U; }

struct PendingMerge {
  float rank;
  uint32_t left;
  /// The pair's size when it was queued; if that has changed, the pair is gone.
  uint32_t size;
  Token token;

  /// The heap's top is the lowest rank, and of those the leftmost.
  bool operator<(const PendingMerge& other) const { return std::tie(rank, left) > std::tie(other.rank, other.left); }
};

}  // namespace

BytePairEncoder::BytePairEncoder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      tokens_by_text_(vocabulary.tokens.size()),
      merges_by_pair_(vocabulary.merges ? vocabulary.merges->size() : 0) {
  byte_tokens_.fill(kNoToken);
  for (Token token = 0; token < vocabulary.tokens.size(); ++token) {
    const TokenEntry& entry = vocabulary.tokens[token];
    if (entry.kind == TokenKind::Normal && find(entry.text) == kNoToken)
      tokens_by_text_.add(text_key(entry.text), token);
    if (entry.text.size() == 1 && entry.kind == (vocabulary.sentence_piece ? TokenKind::Byte : TokenKind::Normal)) {
      byte_tokens_[static_cast<uint8_t>(entry.text[0])] = token;
    }
  }
  if (!vocabulary.merges) return;
  // Backwards, since of a pair that is listed twice the later counts.
  for (size_t rank = vocabulary.merges->size(); rank-- > 0;) {
    const auto& [left_text, right_text] = (*vocabulary.merges)[rank];
    const Token left = find(left_text);
    const Token right = find(right_text);
    const Token token = find(left_text + right_text);
    // Merges that involve added tokens can never apply, since those are matched first.
    if (left == kNoToken || right == kNoToken || token == kNoToken || listed_merge(left, right)) continue;
    merges_by_pair_.add(pair_key(left, right), {static_cast<float>(rank), token});
  }
}

Token BytePairEncoder::find(std::string_view text) const {
  const Token* found =
      tokens_by_text_.find(text_key(text), [&](Token token) { return vocabulary_.tokens[token].text == text; });
  return found == nullptr ? kNoToken : *found;
}

std::optional<BytePairEncoder::Merge> BytePairEncoder::listed_merge(Token left, Token right) const {
  const Merge* found = merges_by_pair_.find(pair_key(left, right), [](Merge) { return true; });
  return found == nullptr ? std::nullopt : std::optional(*found);
}

std::optional<BytePairEncoder::Merge> BytePairEncoder::find_merge(std::string_view word, const Symbol& left,
                                                                  const Symbol& right) const {
  if (vocabulary_.merges) return listed_merge(left.token, right.token);
  if (vocabulary_.tokens[left.token].kind == TokenKind::Byte ||
      vocabulary_.tokens[right.token].kind == TokenKind::Byte) {
    return std::nullopt;
  }
  const Token token = find(word.substr(left.offset, left.size + right.size));
  return token == kNoToken ? std::nullopt : std::optional(Merge{-vocabulary_.tokens[token].score, token});
}

void BytePairEncoder::cut_symbols(std::string_view word, std::vector<Symbol>& symbols) const {
  symbols.clear();
  const auto add = [&](Token token, size_t offset, size_t size) {
    const auto index = static_cast<uint32_t>(symbols.size());
    symbols.push_back({token, static_cast<uint32_t>(size), static_cast<uint32_t>(offset), index - 1, index + 1});
  };
  for (size_t offset = 0, size = 1; offset < word.size(); offset += size) {
    if (vocabulary_.sentence_piece) {
      size = first_character(word.substr(offset)).size;
      if (const Token token = find(word.substr(offset, size)); token != kNoToken) {
        add(token, offset, size);
        continue;
      }
    }
    // A byte that the vocabulary lacks is dropped, as the model's own tokenizer drops it.
    for (size_t at = offset; at < offset + size; ++at) {
      if (const Token token = byte_tokens_[static_cast<uint8_t>(word[at])]; token != kNoToken) add(token, at, 1);
    }
  }
}

std::span<const BytePairEncoder::Symbol> BytePairEncoder::merged(std::string_view word) const {
  thread_local std::vector<Symbol> symbols;
  thread_local std::vector<PendingMerge> heap;
  cut_symbols(word, symbols);
  heap.clear();

  const auto queue_pair = [&](uint32_t left) {
    if (left >= symbols.size() || symbols[left].next >= symbols.size()) return;
    const Symbol& right = symbols[symbols[left].next];
    if (const std::optional<Merge> merge = find_merge(word, symbols[left], right)) {
      heap.push_back({merge->rank, left, symbols[left].size + right.size, merge->token});
      std::ranges::push_heap(heap, std::less());
    }
  };
  for (uint32_t left = 0; left < symbols.size(); ++left) queue_pair(left);

  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::less());
    const PendingMerge merge = heap.back();
    heap.pop_back();
    Symbol& left = symbols[merge.left];
    if (left.size == 0 || left.next >= symbols.size() || left.size + symbols[left.next].size != merge.size) continue;
    symbols[left.next].size = 0;
    left = {merge.token, merge.size, left.offset, left.previous, symbols[left.next].next};
    if (left.next < symbols.size()) symbols[left.next].previous = merge.left;
    queue_pair(left.previous);
    queue_pair(merge.left);
  }
  std::erase_if(symbols, [](const Symbol& symbol) { return symbol.size == 0; });
  return symbols;
}

// Tokens are a text's encoding exactly if each two neighbours are the encoding of their own text. So a window starts a
// few tokens back, and if its first token comes out as before, all that precedes it stands. If not, windows double.
void BytePairEncoder::encode_in_windows(std::string_view word, std::vector<Token>& tokens) const {
  const size_t earlier = tokens.size();
  std::vector<uint32_t> offsets;
  for (size_t done = 0, window = kWindow; done < word.size();) {
    size_t kept = offsets.size();
    while (kept > 0) {
      --kept;
      if (offsets[kept] + window / 16 <= done) break;
    }
    const size_t begin = kept == 0 ? 0 : offsets[kept];
    size_t end = std::min(done + std::max(window, done - begin), word.size());
    while (end < word.size() && is_continuation(word[end])) ++end;
    const std::span<const Symbol> symbols = merged(word.substr(begin, end - begin));
    if (kept > 0 && (symbols.empty() || symbols[0].token != tokens[earlier + kept])) {
      window *= 2;
      continue;
    }
    tokens.resize(earlier + kept);
    offsets.resize(kept);
    for (const Symbol& symbol : symbols) {
      tokens.push_back(symbol.token);
      offsets.push_back(begin + symbol.offset);
    }
    done = end;
  }
}

void BytePairEncoder::encode(std::string_view word, std::vector<Token>& tokens) const {
  if (const Token token = vocabulary_.takes_whole_words ? find(word) : kNoToken; token != kNoToken) {
    return tokens.push_back(token);
  }
  if (word.size() > kWindow) return encode_in_windows(word, tokens);
  for (const Symbol& symbol : merged(word)) tokens.push_back(symbol.token);
}

}  // namespace dllama
