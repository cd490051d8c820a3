#pragma once

#include <string>
#include <vector>

#include "root/grammar/grammar.h"

namespace dllama {

/// A pattern that ends free text, and what must follow it.
struct Exit {
  std::string pattern;
  Grammar::Id next;
};

/// Any bytes, until the text starts with one of `openings` or holds `marker`. Before that it may go on to `end`.
Grammar::Id free_text(Grammar& grammar, const std::vector<Exit>& openings, const Exit& marker, Grammar::Id end);

}  // namespace dllama
