#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "root/grammar/grammar.h"
#include "root/grammar/json_numbers.h"

namespace dllama {

/// The parts of JSON that hold no other value. Methods without a `next` return rules.
class JsonTerms {
 public:
  explicit JsonTerms(Grammar& grammar);

  [[nodiscard]] Grammar& grammar() { return grammar_; }
  [[nodiscard]] JsonNumbers& numbers() { return numbers_; }

  /// Nothing, a space, or one or two line breaks and a bounded indent.
  Grammar::Id gap(Grammar::Id next);
  /// Lengths count code points.
  Grammar::Id string(size_t shortest, std::optional<size_t> longest);
  /// Nothing for an unknown format.
  std::optional<Grammar::Id> formatted_string(const std::string& format);
  /// The strings that differ from each of these in an ASCII character before any other kind, or in ending sooner.
  Grammar::Id string_other_than(const std::set<std::string>& taken);

 private:
  Grammar::Id make_character();
  Grammar::Id shapes(std::initializer_list<std::string_view> all, Grammar::Id next);
  Grammar::Id date(Grammar::Id next);
  Grammar::Id time(Grammar::Id next);

  Grammar& grammar_;
  JsonNumbers numbers_;
  Grammar::Id space_;
  Grammar::Id character_;
  Grammar::Id closing_quote_;
  Grammar::Id rest_of_string_;
  std::map<std::pair<size_t, std::optional<size_t>>, Grammar::Id> strings_;
  std::map<std::string, Grammar::Id> formats_;
};

}  // namespace dllama
