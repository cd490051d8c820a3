// A vocabulary whose tokens straddle JSON's punctuation, the markers and UTF-8's characters.
#pragma once

#include <random>

#include "root/text/markers.h"
#include "root/text/vocabulary.h"

namespace dllama {

inline constexpr Token kToyEnd = 256;
inline constexpr Token kToyOtherEnd = 257;
inline constexpr Token kToyControl = 258;
inline constexpr Token kToyUnused = 259;

/// The first 256 tokens are the bytes.
inline Vocabulary toy_vocabulary(TokenKind marker_kind = TokenKind::Control) {
  Vocabulary vocabulary{.end_tokens = {kToyEnd, kToyOtherEnd}};
  auto& tokens = vocabulary.tokens;
  for (int byte = 0; byte < 256; ++byte) tokens.push_back({std::string(1, static_cast<char>(byte)), TokenKind::Byte});
  tokens.insert(tokens.end(),
                {{"</s>", TokenKind::Control}, {"<eot>", TokenKind::Added}, {"<s>", TokenKind::Control}, {}});
  for (const std::string_view marker : kMarkers) tokens.push_back({std::string(marker), marker_kind});
  for (const char* text :
       {"{\"",     "\":",     "\": ", "\": \"",    "\",",      "\", \"", "\"}",   "\"}}", "}}",   "}\n",  "}]",
        "[]",      "{}",      "],",   "[[",        "]]",       " {",     " \"",   "\n\n", "\n  ", "    ", "true",
        "false",   "null",    "name", "arguments", "00",       "12",     "-1",    ".5",   "e+",   "\\\"", "\\u",
        "\\ud83d", "\\ude00", "é",    "\xF0\x9F",  "\x98\x80", "\xA9\"", "a",     "ab",   "the",  " the", "</",
        "<t",      "think",   ">\n",  "tool",      "_call",    ".<",     "[TOOL", "S]["}) {
    tokens.push_back({text, TokenKind::Normal});
  }
  return vocabulary;
}

/// One of the ways to cut the text into tokens.
inline std::vector<Token> cut_at_random(std::string_view text, const Vocabulary& vocabulary, std::mt19937& random) {
  std::vector<Token> tokens;
  while (!text.empty()) {
    std::vector<Token> fitting{static_cast<uint8_t>(text[0])};
    for (Token token = kToyUnused + 1; token < vocabulary.tokens.size(); ++token) {
      if (text.starts_with(vocabulary.tokens[token].text)) fitting.push_back(token);
    }
    tokens.push_back(fitting[random() % fitting.size()]);
    text.remove_prefix(vocabulary.tokens[tokens.back()].text.size());
  }
  return tokens;
}

}  // namespace dllama
