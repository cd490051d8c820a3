#pragma once

#include <mutex>

#include "root/api/api_request.h"
#include "root/generate/request.h"
#include "root/grammar/token_trie.h"
#include "root/text/chat_template.h"
#include "root/vision/vision.h"

namespace dllama {

/// All of it must outlive the server.
struct ServedModel {
  std::string name;
  const Tokenizer& tokenizer;
  /// Null if the model has none.
  const ChatTemplate* chat_template;
  Vision* vision;
};

/// Does all that a request needs before the scheduler: the template, tokens, images and constraint. Thread-safe.
class Preparer {
 public:
  Preparer(const ServedModel& model, size_t context);

  /// Completes the request's format, and uses up its images. Throws ApiError.
  Request prepare(ApiRequest& request);

 private:
  Prompt prompt_of(ApiRequest& request);
  Prompt render(Chat& chat, AnswerFormat& format);
  std::vector<PreparedImage> decode(const std::vector<Chat::Image>& images, size_t tokens);
  void check_text_size(size_t bytes, const char* field) const;
  void check_token(Token token, const char* field) const;
  [[noreturn]] void refuse_length(const std::string& tokens, const char* field) const;

  const ServedModel& model_;
  size_t context_;
  size_t longest_token_ = 1;
  TokenTrie trie_;
  /// A decoded photo is large, so there is only one at a time.
  std::mutex decoding_;
};

}  // namespace dllama
