#include "root/text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "common/system/error.h"

namespace dllama {
namespace {

std::string describe(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// PCRE2's \s takes in U+180E, which Unicode and the tokenizers do not count as white space.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view unit = pattern.substr(i, pattern[i] == '\\' ? 2 : 1);
    result += unit == "\\s" ? "\\p{White_Space}" : unit == "\\S" ? "\\P{White_Space}" : unit;
    i += unit.size() - 1;
  }
  return result;
}

}  // namespace

struct Splitter::Pattern {
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits{pcre2_match_context_create(nullptr),
                                                                              pcre2_match_context_free};

  explicit Pattern(const std::string& source) {
    const std::string text = with_unicode_spaces(source);
    int failure = 0;
    PCRE2_SIZE offset = 0;
    code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), PCRE2_UTF | PCRE2_UCP, &failure,
                             &offset, nullptr));
    if (!code) throw Error("the pre-tokenizer's pattern {} is not supported: {}", source, describe(failure));
    pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
    // One long run of spaces takes a step for each of them.
    pcre2_set_match_limit(limits.get(), 1U << 30U);
  }

  /// The first match from `offset` on that is not empty, or the empty end of the text.
  [[nodiscard]] std::pair<size_t, size_t> find(std::string_view text, size_t offset) const {
    thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const int result = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), limits.get());
    if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (result < 0) throw Error("cannot split the text into words: {}", describe(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    return {bounds[0], bounds[1]};
  }
};

Splitter::Splitter(const std::vector<std::string>& patterns) {
  constexpr size_t kMostPatterns = 32;
  if (patterns.size() > kMostPatterns) throw Error("the pre-tokenizer has more than {} steps", kMostPatterns);
  for (const std::string& pattern : patterns) patterns_.push_back(std::make_shared<Pattern>(pattern));
}

void Splitter::split(std::string_view text, FunctionRef<void(std::string_view)> take) const {
  split_from(0, text, take);
}

void Splitter::split_from(size_t level, std::string_view text, FunctionRef<void(std::string_view)> take) const {
  if (text.empty()) return;
  if (level == patterns_.size()) return take(text);
  for (size_t offset = 0; offset < text.size();) {
    const auto [begin, end] = patterns_[level]->find(text, offset);
    split_from(level + 1, text.substr(offset, begin - offset), take);
    split_from(level + 1, text.substr(begin, end - begin), take);
    offset = end;
  }
}

}  // namespace dllama
