#pragma once

#include <memory>

#include "root/generate/constraint.h"
#include "root/grammar/token_trie.h"
#include "root/text/answer_format.h"

namespace dllama {

/// Null if the format needs no enforcing. Throws Error, in words for the client, for a schema or a choice of tool that
/// cannot be enforced. The trie must outlive the constraint; the format need not. Any thread may call this.
/// The constraint's own methods throw Error if a schema turns out too ambiguous to follow.
std::unique_ptr<Constraint> make_constraint(const AnswerFormat& format, const TokenTrie& trie);

}  // namespace dllama
