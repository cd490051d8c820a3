// Log-probabilities in the forms of OpenAI's two routes, as JSON text.
#pragma once

#include <span>
#include <string>

#include "root/generate/request.h"
#include "root/text/tokenizer.h"

namespace dllama {

std::string chat_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer);
/// `offset` counts the characters of the tokens so far, and is moved past these.
std::string text_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer, size_t& offset);

}  // namespace dllama
