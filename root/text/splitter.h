#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/system/function_ref.h"

namespace dllama {

/// Cuts text into words by a pre-tokenizer's patterns, which are written for Hugging Face's regular expressions.
class Splitter {
 public:
  explicit Splitter(const std::vector<std::string>& patterns);

  /// `text` must be valid UTF-8. The words are never empty, and together they are the text.
  void split(std::string_view text, FunctionRef<void(std::string_view word)> take) const;

 private:
  struct Pattern;

  void split_from(size_t level, std::string_view text, FunctionRef<void(std::string_view)> take) const;

  std::vector<std::shared_ptr<const Pattern>> patterns_;
};

}  // namespace dllama
