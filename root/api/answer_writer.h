#pragma once

#include <memory>
#include <string>

#include "root/api/api_request.h"
#include "root/api/ticket.h"
#include "root/text/tokenizer.h"

namespace dllama {

/// Puts an answer into OpenAI's form: server-sent events if the request streams, and one object otherwise.
class AnswerWriter {
 public:
  /// The tokenizer must outlive it.
  AnswerWriter(const ApiRequest& request, std::string model, size_t prompt_tokens, const Tokenizer& tokenizer);
  ~AnswerWriter();

  /// What a stream starts with.
  [[nodiscard]] std::string opening() const;
  /// What there is to send now. A failure is a stream's last event, and otherwise is thrown as an ApiError.
  std::string write(const News& news);

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// An event that clients pass over. It keeps them, and proxies, from giving up on a silent stream.
inline constexpr std::string_view kKeepAlive = ": waiting\n\n";

}  // namespace dllama
