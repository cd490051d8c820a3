#include "root/api/logprobs.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "common/system/function_ref.h"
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

/// Only one token's entry is an ApiJson at a time.
std::string list_of(std::span<const Generated> tokens, FunctionRef<ApiJson(const Generated&)> entry) {
  std::string list = "[";
  for (const Generated& generated : tokens) list.append(list.size() > 1 ? "," : "").append(to_text(entry(generated)));
  return std::move(list.append("]"));
}

}  // namespace

std::string chat_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer) {
  return R"({"content":)" +
         list_of(tokens,
                 [&](const Generated& generated) {
                   ApiJson entry = entry_of(generated.token, generated.logprob, tokenizer);
                   ApiJson& top = entry["top_logprobs"] = ApiJson::array();
                   for (const Candidate& candidate : possible_best(generated))
                     top.push_back(entry_of(candidate.token, candidate.logit, tokenizer));
                   return entry;
                 }) +
         "}";
}

std::string text_logprobs(std::span<const Generated> tokens, const Tokenizer& tokenizer, size_t& offset) {
  const auto name = [&](const Generated& generated) { return ApiJson(name_of(generated.token, tokenizer)); };
  const auto logprob = [](const Generated& generated) { return ApiJson(generated.logprob); };
  const auto best = [&](const Generated& generated) {
    ApiJson top = ApiJson::object();
    for (const Candidate& candidate : possible_best(generated))
      top.emplace(name_of(candidate.token, tokenizer), candidate.logit);
    top.emplace(name_of(generated.token, tokenizer), generated.logprob);
    return top;
  };
  const auto start = [&](const Generated& generated) {
    const size_t characters = std::ranges::count_if(tokenizer.text_of(generated.token), std::not_fn(is_continuation));
    return ApiJson(std::exchange(offset, offset + characters));
  };
  return fmt::format(R"({{"tokens":{},"token_logprobs":{},"top_logprobs":{},"text_offset":{}}})", list_of(tokens, name),
                     list_of(tokens, logprob), list_of(tokens, best), list_of(tokens, start));
}

}  // namespace dllama
