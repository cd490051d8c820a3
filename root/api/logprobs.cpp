#include "root/api/logprobs.h"

#include <algorithm>
#include <cmath>

#include "root/api/api_json.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

/// A token that is part of a character is spelled out, as OpenAI does.
std::string name_of(Token token, const Tokenizer& tokenizer) {
  const std::string& text = tokenizer.vocabulary().tokens[token].text;
  if (!find_invalid_utf8(text)) return text;
  std::string name = "bytes:";
  for (const unsigned char byte : text) name += fmt::format("\\x{:02x}", byte);
  return name;
}

ApiJson entry_of(Token token, float logprob, const Tokenizer& tokenizer) {
  const std::string_view text = tokenizer.text_of(token);
  return {{"token", name_of(token, tokenizer)},
          {"logprob", logprob},
          {"bytes", std::vector<unsigned char>(text.begin(), text.end())}};
}

/// Without those that a format rules out.
std::vector<Candidate> possible_best(const Generated& generated) {
  std::vector<Candidate> best = generated.best;
  std::erase_if(best, [](const Candidate& candidate) { return !std::isfinite(candidate.logit); });
  return best;
}

}  // namespace

ApiJson chat_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer) {
  ApiJson content = ApiJson::array();
  for (const Generated& generated : tokens) {
    ApiJson entry = entry_of(generated.token, generated.logprob, tokenizer);
    ApiJson& top = entry["top_logprobs"] = ApiJson::array();
    for (const Candidate& candidate : possible_best(generated))
      top.push_back(entry_of(candidate.token, candidate.logit, tokenizer));
    content.push_back(std::move(entry));
  }
  return {{"content", std::move(content)}};
}

ApiJson text_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer, size_t& offset) {
  ApiJson::array_t names, logprobs, tops, offsets;
  for (const Generated& generated : tokens) {
    names.emplace_back(name_of(generated.token, tokenizer));
    logprobs.emplace_back(generated.logprob);
    ApiJson& top = tops.emplace_back(ApiJson::object());
    for (const Candidate& candidate : possible_best(generated))
      top.emplace(name_of(candidate.token, tokenizer), candidate.logit);
    top.emplace(name_of(generated.token, tokenizer), generated.logprob);
    offsets.emplace_back(offset);
    offset += std::ranges::count_if(tokenizer.text_of(generated.token),
                                    [](unsigned char byte) { return (byte & 0xC0U) != 0x80; });
  }
  return {{"tokens", std::move(names)},
          {"token_logprobs", std::move(logprobs)},
          {"top_logprobs", std::move(tops)},
          {"text_offset", std::move(offsets)}};
}

}  // namespace dllama
