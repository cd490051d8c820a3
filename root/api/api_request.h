// Reads the body of a completion request. It needs no model and has no effects.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "root/generate/sampler.h"
#include "root/text/answer_format.h"

namespace dllama {

enum class Route : uint8_t { Chat, Text };

struct Chat {
  struct Image {
    /// The field that held it.
    std::string name;
    std::vector<std::byte> file;
  };

  /// As ChatInput has them.
  std::shared_ptr<const nlohmann::ordered_json> messages, tools, variables;
  std::vector<Image> images;
  /// The size of the messages' contents.
  size_t text_bytes = 0;
};

struct ApiRequest {
  std::variant<Chat, std::string, std::vector<Token>> input;
  /// Without what only the chat template knows: the reasoning and the tools' syntax.
  AnswerFormat format;
  std::vector<std::string> stops;
  SamplerSettings sampler;
  size_t most_tokens = SIZE_MAX;
  bool ignores_end_tokens = false;
  /// How many of the best tokens to list, if log-probabilities are wanted.
  std::optional<size_t> logprobs;
  bool streams = false;
  bool streams_usage = false;
};

/// Throws ApiError. Token ids are not checked against any vocabulary.
ApiRequest parse_request(std::string_view body, Route route, const SamplerSettings& defaults = {});

}  // namespace dllama
