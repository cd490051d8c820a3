#include "root/api/preparer.h"

#include "root/api/api_error.h"
#include "root/grammar/answer_constraint.h"

namespace dllama {
namespace {

/// An Error of the action's is the client's fault.
template <class Action>
auto blaming(const std::string& field, const char* code, Action action) {
  try {
    return action();
  } catch (const Error& failure) {
    throw ApiError(400, code, field.empty() ? failure.what() : field + ": " + failure.what(), field);
  }
}

}  // namespace

Preparer::Preparer(const ServedModel& model, size_t context)
    : model_(model), context_(context), trie_(model.tokenizer.vocabulary()) {
  for (const TokenEntry& entry : model.tokenizer.vocabulary().tokens)
    longest_token_ = std::max(longest_token_, entry.text.size());
}

Request Preparer::prepare(ApiRequest& request) {
  for (const auto& [token, bias] : request.sampler.biases) check_token(token, "logit_bias");
  Request prepared{prompt_of(request), request.sampler, request.most_tokens, request.ignores_end_tokens,
                   request.logprobs};
  const size_t size = prepared.prompt.tokens.size();
  const char* field = std::holds_alternative<Chat>(request.input) ? "messages" : "prompt";
  if (size == 0) throw ApiError(400, "invalid_value", "the prompt is empty", field);
  if (size > context_) refuse_length(std::to_string(size), field);
  prepared.constraint = blaming("", "invalid_value", [&] { return make_constraint(request.format, trie_); });
  return prepared;
}

Prompt Preparer::prompt_of(ApiRequest& request) {
  if (auto* chat = std::get_if<Chat>(&request.input)) return render(*chat, request.format);
  if (const auto* text = std::get_if<std::string>(&request.input)) {
    check_text_size(text->size(), "prompt");
    return {blaming("prompt", "invalid_value", [&] { return model_.tokenizer.encode(*text); })};
  }
  const auto& tokens = std::get<std::vector<Token>>(request.input);
  for (const Token token : tokens) check_token(token, "prompt");
  return {tokens};
}

Prompt Preparer::render(Chat& chat, AnswerFormat& format) {
  const ChatTemplate* chat_template = model_.chat_template;
  if (chat_template == nullptr) {
    throw ApiError(400, "no_chat_template",
                   "this model has no chat template; use /v1/completions, or start the server with --chat-template");
  }
  if (!chat.images.empty() && model_.vision == nullptr) {
    throw ApiError(400, "unsupported_value", "this model takes no images; a GGUF model needs --mmproj for them",
                   chat.images[0].name);
  }
  check_text_size(chat.text_bytes, "messages");
  ChatPrompt prompt = blaming("messages", "invalid_value",
                              [&] { return chat_template->render({*chat.messages, *chat.tools, *chat.variables}); });
  format.syntax = chat_template->tool_syntax();
  if (chat_template->has_reasoning()) format.reasoning = Reasoning::MayOpen;
  if (prompt.starts_in_reasoning) format.reasoning = Reasoning::AlreadyOpen;
  if (chat.images.empty()) return {std::move(prompt.tokens)};
  std::vector<PreparedImage> images = decode(std::exchange(chat.images, {}), prompt.tokens.size());
  return blaming("messages", "invalid_value", [&] {
    return with_images(prompt.tokens, prompt.image_places, std::move(images), model_.tokenizer, *model_.vision);
  });
}

std::vector<PreparedImage> Preparer::decode(const std::vector<Chat::Image>& images, size_t tokens) {
  std::vector<PreparedImage> prepared;
  for (const Chat::Image& image : images) {
    if (tokens > context_) refuse_length(fmt::format("over {}", tokens), "messages");
    const std::lock_guard lock(decoding_);
    prepared.push_back(blaming(image.name, "invalid_image", [&] { return model_.vision->prepare(image.file); }));
    for (const auto& piece : prepared.back().pieces) {
      if (const Tile* tile = std::get_if<Tile>(&piece)) tokens += tile->rows;
    }
  }
  return prepared;
}

/// Spares tokenising what cannot fit.
void Preparer::check_text_size(size_t bytes, const char* field) const {
  if (bytes / longest_token_ > context_) refuse_length(fmt::format("at least {}", bytes / longest_token_), field);
}

void Preparer::check_token(Token token, const char* field) const {
  if (token < model_.tokenizer.size()) return;
  throw ApiError(400, "invalid_value",
                 fmt::format("{} has the token id {}, but the last is {}", field, token, model_.tokenizer.size() - 1),
                 field);
}

/// Clients look for OpenAI's first words.
void Preparer::refuse_length(const std::string& tokens, const char* field) const {
  throw ApiError(
      400, "context_length_exceeded",
      fmt::format("This model's maximum context length is {} tokens, but the prompt has {} tokens", context_, tokens),
      field);
}

}  // namespace dllama
