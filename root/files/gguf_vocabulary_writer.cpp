#include <algorithm>
#include <unordered_map>

#include "root/files/gguf.h"
#include "root/files/gguf_settings.h"
#include "root/text/families.h"

namespace dllama {
namespace {

using Merges = std::vector<std::pair<std::string, std::string>>;
using TokensByText = std::unordered_map<std::string_view, size_t>;

/// Every way to make a token of two others, the best token first.
Merges merges_from_scores(const std::vector<TokenEntry>& tokens, const TokensByText& by_text) {
  std::vector<std::tuple<float, size_t, size_t>> ranked;
  for (const auto& [text, id] : by_text) {
    for (size_t cut = 1; cut < text.size(); ++cut) {
      const auto left = by_text.find(text.substr(0, cut));
      const auto right = by_text.find(text.substr(cut));
      if (left != by_text.end() && right != by_text.end())
        ranked.emplace_back(-tokens[id].score, left->second, right->second);
    }
  }
  std::ranges::sort(ranked);
  Merges merges;
  for (const auto& [score, left, right] : ranked) merges.emplace_back(tokens[left].text, tokens[right].text);
  return merges;
}

/// A token scores by its first merge.
std::vector<float> scores_of(const Vocabulary& vocabulary, const TokensByText& by_text, size_t size) {
  std::vector<float> scores(size, -1e9F);
  if (!vocabulary.merges) {
    std::ranges::transform(vocabulary.tokens, scores.begin(), [](const TokenEntry& token) { return token.score; });
    return scores;
  }
  float score = 0;
  for (const auto& [left, right] : *vocabulary.merges) {
    if (const auto made = by_text.find(left + right); made != by_text.end())
      scores[made->second] = std::max(scores[made->second], --score);
  }
  return scores;
}

void add_tokens(GgufSettings& settings, const Vocabulary& vocabulary, size_t size) {
  std::vector<std::string> texts;
  std::vector<int32_t> types;
  for (size_t id = 0; id < size; ++id) {
    const TokenEntry token = id < vocabulary.tokens.size() ? vocabulary.tokens[id] : TokenEntry();
    const auto add = [&](GgufTokenType type, std::string text) {
      types.push_back(static_cast<int32_t>(type));
      texts.push_back(std::move(text));
    };
    if (token.kind == TokenKind::Normal)
      add(GgufTokenType::Normal, escape_token(token.text, vocabulary.sentence_piece));
    if (token.kind == TokenKind::Byte)
      add(GgufTokenType::Byte, fmt::format("<0x{:02X}>", static_cast<uint8_t>(token.text[0])));
    if (token.kind == TokenKind::Added) add(GgufTokenType::UserDefined, token.text);
    if (token.kind == TokenKind::Control)
      add(token.text == "<unk>" ? GgufTokenType::Unknown : GgufTokenType::Control, token.text);
    if (token.kind == TokenKind::Unused) add(GgufTokenType::Unused, fmt::format("[PAD{}]", id));
  }
  settings.add("tokenizer.ggml.tokens", texts);
  settings.add("tokenizer.ggml.token_type", types);
}

}  // namespace

void add_vocabulary(GgufSettings& settings, const Vocabulary& vocabulary, size_t size) {
  TokensByText by_text;
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.tokens[id].kind == TokenKind::Normal) by_text.emplace(vocabulary.tokens[id].text, id);
  }
  settings.add("tokenizer.ggml.model", vocabulary.sentence_piece ? "llama" : "gpt2");
  settings.add("tokenizer.ggml.pre", vocabulary.sentence_piece ? "default" : family_by_patterns(vocabulary));
  add_tokens(settings, vocabulary, size);
  if (vocabulary.sentence_piece) {
    settings.add("tokenizer.ggml.scores", scores_of(vocabulary, by_text, size));
  } else {
    std::vector<std::string> lines;
    for (const auto& [left, right] :
         vocabulary.merges ? *vocabulary.merges : merges_from_scores(vocabulary.tokens, by_text)) {
      lines.push_back(escape_token(left, false) + " " + escape_token(right, false));
    }
    settings.add("tokenizer.ggml.merges", lines);
  }
  settings.add("tokenizer.ggml.add_space_prefix", vocabulary.space_prefix != SpacePrefix::Never);
  settings.add("tokenizer.ggml.add_bos_token", vocabulary.adds_begin_token);
  if (vocabulary.begin_token) settings.add("tokenizer.ggml.bos_token_id", *vocabulary.begin_token);
  std::vector<Token> written;
  for (const Token token : vocabulary.end_tokens) {
    if (written.size() == kGgufEndKeys.size() || token >= size || std::ranges::contains(written, token)) continue;
    settings.add(kGgufEndKeys[written.size()], token);
    written.push_back(token);
  }
  if (!vocabulary.chat_template.empty()) settings.add("tokenizer.chat_template", vocabulary.chat_template);
}

}  // namespace dllama
