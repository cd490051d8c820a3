#include "root/text/utf8.h"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "common/system/error.h"

namespace dllama {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool is_space(std::string_view text) {
  const auto code = static_cast<utf8proc_int32_t>(first_character(text).code.value_or(0));
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

bool is_mark(Character character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(character.code.value_or(0)));
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC;
}

void append_nfc(std::string& normal, std::string_view text) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(bytes_of(text), static_cast<utf8proc_ssize_t>(text.size()), &result,
                                             static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) throw Error("cannot normalise the text: {}", utf8proc_errmsg(size));
  normal.append(reinterpret_cast<const char*>(result), static_cast<size_t>(size));
}

/// Whether more bytes could make these a character. Between them the two fillers suit every lead byte.
bool could_continue(std::string_view start) {
  const auto completes = [&](const char* filler) {
    return first_character(std::string(start) + filler).size > start.size();
  };
  return start.size() < 4 && (completes("\x80\x80\x80") || completes("\xBF\x80\x80"));
}

}  // namespace

Character first_character(std::string_view text) {
  if (bytes_of(text)[0] < 0x80) return {text[0], 1};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(bytes_of(text), static_cast<utf8proc_ssize_t>(text.size()), &code);
  return size > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(size)} : Character{std::nullopt, 1};
}

std::string to_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data())};
}

std::optional<size_t> find_invalid_utf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    const Character character = first_character(text.substr(offset));
    if (!character.code) return offset;
    offset += character.size;
  }
  return std::nullopt;
}

std::string to_nfc(std::string_view text) {
  // The library sorts a run of marks in quadratic time.
  constexpr size_t kLongestRun = 256;
  std::string normal;
  size_t start = 0;
  for (size_t at = 0, run = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    run = is_mark(character) ? run + 1 : 0;
    if (run > kLongestRun) {
      append_nfc(normal, text.substr(start, at - start));
      start = at;
      run = 1;
    }
    at += character.size;
  }
  append_nfc(normal, text.substr(start));
  return normal;
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_space(text)) text.remove_prefix(first_character(text).size);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  size_t end = 0;
  for (std::string_view rest = without_leading_space(text); !rest.empty(); rest = without_leading_space(rest)) {
    rest.remove_prefix(first_character(rest).size);
    end = text.size() - rest.size();
  }
  return text.substr(0, end);
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string chunk;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    Character character = first_character(rest);
    if (character.code) {
      chunk += rest.substr(0, character.size);
    } else {
      if (could_continue(rest)) break;
      while (character.size < rest.size() && could_continue(rest.substr(0, character.size + 1))) ++character.size;
      chunk += kReplacement;
    }
    rest.remove_prefix(character.size);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return chunk;
}

std::string Utf8Stream::finish() { return std::string(std::exchange(pending_, {}).empty() ? "" : kReplacement); }

}  // namespace dllama
