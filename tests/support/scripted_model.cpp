#include "tests/support/scripted_model.h"

#include <nlohmann/json.hpp>

#include "tests/support/test_model.h"
#include "tests/support/vision_models.h"

namespace dllama {
namespace {

constexpr const char* kTemplate =
    "{% for message in messages %}{{ message.role[0] + message.content }}{% endfor %}{# </think> #}";
constexpr size_t kFirstFiller = 257;
constexpr uint32_t kUserDefined = 4;

struct Script {
  char cue;
  /// The text of each token.
  std::vector<std::string> pieces;
  bool repeats = false;
};

/// The first is the default.
std::vector<Script> scripts() {
  return {
      {'.', {"Hello", " there."}},
      {'?', {"<think>", "Let me see.", "</think>", "Yes!"}},
      {'>', {"<img src=x onerror=alert(1)> is **bold** `code`\n`", "``html\n<script>alert(2)", "</script>\n```\nDone"}},
      {'^', {"\x1b[2J\x1b]0;title\a", "\u009b1m\tnaïve\nend"}},
      {'*', {" la"}, true}};
}

}  // namespace

void write_scripted_model(const Path& folder) {
  const TestShape& shape = kSmallShape;
  GgufDraft draft(make_test_model(shape, WeightType::F32));
  auto& texts = std::get<std::vector<std::string>>(draft.values["tokenizer.ggml.tokens"]);
  auto& kinds = std::get<std::vector<uint32_t>>(draft.values["tokenizer.ggml.token_type"]);
  const size_t end_token = std::get<uint32_t>(draft.values["tokenizer.ggml.eos_token_id"]);
  draft.values["tokenizer.chat_template"] = kTemplate;

  std::vector<size_t> successors(shape.vocabulary, kFirstFiller);
  size_t token = kFirstFiller;
  for (const Script& script : scripts()) {
    auto previous = static_cast<size_t>(static_cast<unsigned char>(script.cue));
    for (const std::string& piece : script.pieces) {
      texts[token] = piece;
      kinds[token] = kUserDefined;
      previous = successors[previous] = token++;
    }
    successors[previous] = script.repeats ? previous : end_token;
  }

  // A token's embedding names its successor, the layers add nothing, and the output matrix reads the name.
  std::vector<float> embedding(shape.vocabulary * shape.width);
  std::vector<float> output(embedding.size());
  for (size_t id = 0; id < shape.vocabulary; ++id) {
    const size_t column = successors[id] - kFirstFiller;
    embedding[id * shape.width + column] = 1;
    output[successors[id] * shape.width + column] = 20;
  }
  for (auto& [name, tensor] : draft.tensors) {
    const Shape size = tensor.stored.shape;
    if (name == "token_embd.weight") tensor.stored = StoredTensor::of_values(size, embedding);
    if (name == "output.weight") tensor.stored = StoredTensor::of_values(size, output);
    if (name.ends_with("attn_output.weight") || name.ends_with("ffn_down.weight")) {
      tensor.stored = StoredTensor::of_values(size, std::vector<float>(size.rows * size.columns));
    }
  }
  draft.write(folder / "model.gguf");
  mmproj_draft(recorded_vision("llava"), false).write(folder / "mmproj.gguf");
}

}  // namespace dllama
