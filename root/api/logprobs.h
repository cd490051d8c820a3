// Log-probabilities in the forms of OpenAI's two routes.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>

#include "root/generate/request.h"
#include "root/text/tokenizer.h"

namespace dllama {

nlohmann::ordered_json chat_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer);
/// `offset` counts the characters of the tokens so far, and is moved past these.
nlohmann::ordered_json text_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer, size_t& offset);

}  // namespace dllama
