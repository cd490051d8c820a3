#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dllama::jinja {

enum class LexemeKind : uint8_t { Text, OutputStart, BlockStart, TagEnd, Name, String, Number, Sign, End };

struct Lexeme {
  LexemeKind kind;
  /// A string's is without its quotes and escapes.
  std::string text;
  size_t line;
};

/// Drops comments, and trims the text around tags as Jinja does with trim_blocks and lstrip_blocks. The last lexeme is
/// End. Keeps `line` at the line that it is reading, for errors.
std::vector<Lexeme> lex(std::string_view source, size_t& line);

}  // namespace dllama::jinja
