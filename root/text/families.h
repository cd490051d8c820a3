// What tokenizer files leave unsaid or spell in their own way.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "root/text/vocabulary.h"

namespace dllama {

inline constexpr const char* kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Sets up the splitting of a byte-level family, given by its GGUF name. Throws Error for one that is not known.
void apply_family(std::string_view name, Vocabulary& vocabulary);

/// The name of a byte-level vocabulary's family, told from its tokens. Throws Error if they do not tell.
std::string_view recognize_family(const Vocabulary& vocabulary);

/// The family that splits text as the vocabulary does. Throws Error if there is none.
std::string_view family_by_patterns(const Vocabulary& vocabulary);

/// The bytes of a token's text as GGUF and tokenizer.json spell it.
std::string unescape_token(std::string_view text, bool sentence_piece);

std::string escape_token(std::string_view bytes, bool sentence_piece);

/// The byte that a text like "<0x0A>" stands for.
std::optional<char> spelled_byte(std::string_view text);

/// A normal token, or a byte token if the text spells one.
TokenEntry read_merged_token(std::string_view text, bool sentence_piece);

/// Reads a merge that is written "left right".
std::pair<std::string, std::string> read_merge(std::string_view text, bool sentence_piece);

}  // namespace dllama
