// Writes a model in each format that dllama reads. The writers share no code with the readers.
//
// The vocabulary is byte-level, in Llama 3's family: 256 bytes, the merge "~~", filler words, and then the tokens
// <|begin_of_text|>, <|eot_id|>, <|start_header_id|> and <|end_header_id|>. So n ASCII characters are n + 1 tokens.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

#include "root/files/model.h"

namespace dllama {

/// A Llama's GGUF file in parts, which a test may change before writing it.
struct GgufDraft {
  using Value =
      std::variant<uint32_t, float, std::string, std::vector<std::string>, std::vector<uint32_t>, std::vector<float>>;

  struct Tensor {
    StoredTensor stored;
    uint32_t type_id;
  };

  std::map<std::string, Value> values;
  std::map<std::string, Tensor> tensors;

  GgufDraft() = default;
  explicit GgufDraft(const Model& model);
  void write(const Path& path) const;
};

/// `changes` sets header keys, or with a negative value leaves them out.
void write_dllama_model(const Model& model, const Path& path, const std::map<int32_t, int32_t>& changes = {});

struct DllamaTokens {
  std::vector<std::string> texts;
  /// By default, earlier tokens score higher.
  std::vector<float> scores;
  int32_t begin;
  int32_t end;
};

DllamaTokens test_tokens(size_t count);
void write_dllama_tokenizer(const DllamaTokens& tokens, const Path& path, bool old_form = false);

struct NamedTensor {
  std::string name;
  /// One of the float types.
  WeightType type;
  std::vector<size_t> shape;
  std::string bytes;
};

void write_safetensors(const std::vector<NamedTensor>& tensors, const Path& path);

/// The model must hold floats. Q and K rows are reordered for RoPE on halves, as Hugging Face has them.
void write_huggingface_folder(const Model& model, const Path& folder, size_t parts = 1);

std::string read_file(const Path& path);
void edit_json(const Path& path, const nlohmann::json& patch);

}  // namespace dllama
