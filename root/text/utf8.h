#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace dllama {

struct Character {
  /// Nothing for an invalid byte.
  std::optional<char32_t> code;
  size_t size;
};

/// Whether the byte is a later one of a character.
constexpr bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

/// `text` must not be empty.
Character first_character(std::string_view text);

/// `code` must be a Unicode scalar value.
std::string to_utf8(char32_t code);

/// The offset of the first byte that is not valid UTF-8.
std::optional<size_t> find_invalid_utf8(std::string_view text);

/// These three need valid text. Over 256 combining marks in a row are normalised 256 at a time.
std::string to_nfc(std::string_view text);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

/// Changes ASCII letters only.
std::string lower_case(std::string text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Turns a stream of bytes into chunks of valid UTF-8, with U+FFFD for each invalid part.
class Utf8Stream {
 public:
  /// Holds back the start of a character until the rest comes.
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string pending_;
};

}  // namespace dllama
