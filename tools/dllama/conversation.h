// What has been said in a chat, and how much of it the model is shown.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "root/generate/prompt.h"
#include "root/text/answer_format.h"
#include "root/text/chat_template.h"
#include "root/vision/vision.h"

namespace dllama {

class Conversation {
 public:
  struct Question {
    std::string text;
    Prompt prompt;
    Reasoning reasoning = Reasoning::None;
    /// How many of the oldest turns the prompt leaves out.
    size_t dropped_turns = 0;
  };

  /// `vision` may be null if nothing is attached. It and the tokenizer must outlive this. Throws Error if the template
  /// refuses the system message.
  Conversation(ChatTemplate chat_template, const Tokenizer& tokenizer, Vision* vision,
               std::optional<std::string> system);

  /// Adds an image to the next message. Throws Error if the context cannot hold it.
  void attach(PreparedImage image, size_t context);
  /// `text` must be UTF-8. Leaves out old turns as needed. Throws Error if the message does not fit even alone.
  [[nodiscard]] Question ask(const std::string& text, size_t context) const;
  /// Makes a turn of the last question, and forgets the turns that it left out.
  void record(const Question& question, std::string answer);
  /// Keeps only the system message.
  void clear();

 private:
  struct Turn {
    std::string text;
    std::vector<PreparedImage> images;
    std::string answer;
  };

  [[nodiscard]] Question render(const std::string& text, size_t dropped_turns) const;

  ChatTemplate template_;
  const Tokenizer& tokenizer_;
  Vision* vision_;
  std::optional<std::string> system_;
  std::vector<Turn> turns_;
  std::vector<PreparedImage> attached_;
};

}  // namespace dllama
