// Turns a chat into the tokens that the model was trained to continue.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "root/text/tokenizer.h"
#include "root/text/tool_syntax.h"

namespace dllama {

/// A view of a request in OpenAI's form, which the caller has validated.
struct ChatInput {
  /// A list. `role` is system, user, assistant or tool. `content` is a string, null, or a list of
  /// {"type": "text", "text": ...} and {"type": "image"}. Optional: `tool_calls`, whose `function.arguments` is JSON
  /// in a string, `reasoning_content`, `tool_call_id` and `name`.
  const nlohmann::ordered_json& messages;
  /// A list of {"type": "function", "function": {...}}, or null.
  const nlohmann::ordered_json& tools;
  /// An object of further variables for the template, such as enable_thinking, or null.
  const nlohmann::ordered_json& variables;
};

struct ChatPrompt {
  /// What the template wrote, with "<image>" for each image.
  std::string text;
  std::vector<Token> tokens;
  /// For each image part in turn, the index in `tokens` before which it goes. "<image>" itself has no tokens.
  std::vector<size_t> image_places;
  /// Whether the prompt ends inside an open <think>.
  bool starts_in_reasoning = false;
};

class ChatTemplate {
 public:
  /// `source` is Jinja. The tokenizer must outlive this. Throws Error if the source does not parse.
  ChatTemplate(const std::string& source, const Tokenizer& tokenizer);
  ChatTemplate(ChatTemplate&& other) noexcept;
  ~ChatTemplate();

  /// The prompt for the assistant's next turn. Nothing in the input becomes a control token. Thread-safe. Throws
  /// Error, with the template's own message if it refuses the chat.
  [[nodiscard]] ChatPrompt render(const ChatInput& input) const;

  /// How the model writes a tool call.
  [[nodiscard]] ToolSyntax tool_syntax() const;
  /// Whether the model may think between <think> and </think> before it answers.
  [[nodiscard]] bool has_reasoning() const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace dllama
