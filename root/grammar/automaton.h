#pragma once

#include <memory>

#include "root/generate/constraint.h"
#include "root/grammar/grammar.h"
#include "root/grammar/token_trie.h"

namespace dllama {

/// Follows a pruned grammar from `start`. Where the vocabulary cannot spell any way on, only an end token may come.
/// The constraint throws Error if a grammar is so ambiguous that its states outgrow fixed limits.
std::unique_ptr<Constraint> follow_grammar(Grammar grammar, Grammar::Id start, const TokenTrie& trie);

}  // namespace dllama
