// The GGUF container, and the model and vocabulary in it.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "root/files/byte_reader.h"
#include "root/files/model.h"
#include "root/text/vocabulary.h"

namespace dllama {

/// Every accessor throws Error if the key's value is of another kind.
class Gguf {
 public:
  explicit Gguf(MappedFile file);

  [[nodiscard]] const Path& path() const { return file_.path(); }
  [[nodiscard]] bool has(std::string_view key) const { return values_.contains(key); }

  /// Without a fallback, a missing key is an error.
  [[nodiscard]] double number(std::string_view key, std::optional<double> fallback = {}) const;
  [[nodiscard]] size_t count(std::string_view key, std::optional<size_t> fallback = {}) const;
  [[nodiscard]] std::string_view text(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  /// Empty for a missing key.
  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;
  [[nodiscard]] std::vector<std::string_view> texts(std::string_view key) const;

  /// Throws Error for a tensor of a type that is not supported.
  [[nodiscard]] NamedTensors tensors() const;

 private:
  /// A single value is held as a list of one.
  struct Value {
    uint32_t type;
    uint64_t count;
    ByteReader start;
  };

  MappedFile file_;
  std::map<std::string_view, Value> values_;
  uint64_t tensor_count_ = 0;
  size_t tensor_list_offset_ = 0;
};

uint32_t gguf_type_number(WeightType type);

/// What a Gemma 3 file leaves unsaid: its 27B size divides scores by the root of its width for each head.
float gguf_score_divisor(const Architecture& architecture, const ModelSpec& spec);

enum class GgufTokenType : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

inline constexpr std::array kGgufEndKeys{"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                         "tokenizer.ggml.eom_token_id"};

Model read_gguf_model(const Gguf& gguf);
Vocabulary read_gguf_vocabulary(const Gguf& gguf);

/// The first part of a split model, which holds its settings, or the file itself if it is whole.
Gguf first_part(const Gguf& gguf);

}  // namespace dllama
