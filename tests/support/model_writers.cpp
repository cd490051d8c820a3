#include "tests/support/model_writers.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "common/system/error.h"
#include "root/files/gguf.h"
#include "tests/support/test_model.h"

namespace dllama {
namespace {

using nlohmann::json;

constexpr size_t kSpecialTokens = 4;

/// Throws if it cannot be opened or written.
std::ofstream create_file(const Path& path) {
  std::ofstream out(path, std::ios::binary);
  if (!out) throw Error("cannot create {}", path.string());
  out.exceptions(std::ios::failbit | std::ios::badbit);
  return out;
}

template <class T>
void put(std::ostream& out, const T& value) {
  out.write(reinterpret_cast<const char*>(&value), sizeof value);
}

void put(std::ostream& out, const std::string& text) {
  put<uint64_t>(out, text.size());
  out << text;
}

size_t size_of(const StoredTensor& tensor) { return tensor.shape.rows * row_bytes(tensor.type, tensor.shape.columns); }

std::string_view bytes_of(const StoredTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data), size_of(tensor)};
}

void put_keyed_header(std::ostream& out, int32_t magic, const std::map<int32_t, int32_t>& fields) {
  put(out, magic);
  put(out, static_cast<int32_t>(8 + 8 * fields.size()));
  for (const auto& [key, value] : fields) put(out, std::array{key, value});
}

/// The spelling of bytes in byte-level vocabularies.
std::string spelled(const std::string& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    const int code = byte <= 32 ? 256 + byte : byte >= 127 && byte <= 160 ? 162 + byte : byte == 173 ? 323 : byte;
    if (code >= 128) text += static_cast<char>(0xC0 | code >> 6);
    text += static_cast<char>(code >= 128 ? 0x80 | (code & 63) : code);
  }
  return text;
}

template <class T>
constexpr uint32_t kGgufType = std::is_same_v<T, uint32_t> ? 4
                               : std::is_same_v<T, float>  ? 6
                                                           : 8;

template <class T>
void put_gguf_value(std::ostream& out, const T& value) {
  put(out, kGgufType<T>);
  put(out, value);
}

template <class T>
void put_gguf_value(std::ostream& out, const std::vector<T>& values) {
  put(out, std::array<uint32_t, 2>{9, kGgufType<T>});
  put<uint64_t>(out, values.size());
  for (const T& value : values) put(out, value);
}

struct Names {
  Role role;
  const char* gguf;
  const char* huggingface;
};

constexpr std::array<Names, 12> kNames{
    {{Role::Embedding, "token_embd", "model.embed_tokens"},
     {Role::OutputNorm, "output_norm", "model.norm"},
     {Role::Output, "output", "lm_head"},
     {Role::AttentionNorm, "blk.{}.attn_norm", "model.layers.{}.input_layernorm"},
     {Role::Query, "blk.{}.attn_q", "model.layers.{}.self_attn.q_proj"},
     {Role::Key, "blk.{}.attn_k", "model.layers.{}.self_attn.k_proj"},
     {Role::Value, "blk.{}.attn_v", "model.layers.{}.self_attn.v_proj"},
     {Role::AttentionOut, "blk.{}.attn_output", "model.layers.{}.self_attn.o_proj"},
     {Role::FeedForwardNorm, "blk.{}.ffn_norm", "model.layers.{}.post_attention_layernorm"},
     {Role::Gate, "blk.{}.ffn_gate", "model.layers.{}.mlp.gate_proj"},
     {Role::Up, "blk.{}.ffn_up", "model.layers.{}.mlp.up_proj"},
     {Role::Down, "blk.{}.ffn_down", "model.layers.{}.mlp.down_proj"}}};

std::string name_of(TensorId id, const char* Names::* format) {
  const auto* names = std::ranges::find_if(kNames, [&](const Names& entry) { return entry.role == id.role; });
  return fmt::format(fmt::runtime(names->*format), id.layer) + ".weight";
}

std::string with_rope_on_halves(const StoredTensor& tensor, size_t head_size) {
  const size_t stride = row_bytes(tensor.type, tensor.shape.columns);
  std::string bytes;
  for (size_t row = 0; row < tensor.shape.rows; ++row) {
    const size_t channel = row % head_size;
    bytes += bytes_of(tensor).substr(
        (row - channel + channel % (head_size / 2) * 2 + channel / (head_size / 2)) * stride, stride);
  }
  return bytes;
}

json huggingface_tokenizer(size_t size) {
  json tokenizer = json::parse(R"({
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<|begin_of_text|>"}}]},
    "model": {"type": "BPE", "merges": ["~ ~"]}})");
  const std::vector<std::string> texts = test_tokens(size).texts;
  for (size_t id = 0; id < size - kSpecialTokens; ++id) tokenizer["model"]["vocab"][spelled(texts[id])] = id;
  for (size_t id = size - kSpecialTokens; id < size; ++id) {
    tokenizer["added_tokens"].push_back({{"id", id}, {"content", texts[id]}, {"special", true}});
  }
  return tokenizer;
}

}  // namespace

DllamaTokens test_tokens(size_t count) {
  std::vector<std::string> texts;
  texts.reserve(count);
  for (int byte = 0; byte < 256; ++byte) texts.emplace_back(1, static_cast<char>(byte));
  texts.emplace_back("~~");
  while (texts.size() < count - kSpecialTokens) texts.push_back(fmt::format(" w{}", texts.size()));
  const auto begin = static_cast<int32_t>(texts.size());
  texts.insert(texts.end(), {"<|begin_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"});
  return {texts, {}, begin, begin + 1};
}

GgufDraft::GgufDraft(const Model& model) {
  const ModelSpec& spec = model.spec;
  const auto count = [](size_t value) { return static_cast<uint32_t>(value); };
  DllamaTokens tokens = test_tokens(spec.vocabulary);
  std::ranges::transform(tokens.texts, tokens.texts.begin(), spelled);
  std::vector<uint32_t> types(spec.vocabulary - kSpecialTokens, 1);
  types.resize(spec.vocabulary, 3);
  values = {{"general.architecture", "llama"},
            {"llama.context_length", count(spec.context)},
            {"llama.embedding_length", count(spec.width)},
            {"llama.feed_forward_length", count(spec.hidden)},
            {"llama.block_count", count(spec.layers)},
            {"llama.attention.head_count", count(spec.heads)},
            {"llama.attention.head_count_kv", count(spec.kv_heads)},
            {"llama.attention.layer_norm_rms_epsilon", spec.norm_epsilon},
            {"llama.rope.freq_base", static_cast<float>(kTestRopeTheta)},
            {"tokenizer.ggml.model", "gpt2"},
            {"tokenizer.ggml.pre", "llama-bpe"},
            {"tokenizer.ggml.tokens", tokens.texts},
            {"tokenizer.ggml.token_type", types},
            {"tokenizer.ggml.merges", std::vector<std::string>{"~ ~"}},
            {"tokenizer.ggml.bos_token_id", count(tokens.begin)},
            {"tokenizer.ggml.eos_token_id", count(tokens.end)}};
  for (const TensorId id : spec.tensor_ids()) {
    tensors[name_of(id, &Names::gguf)] = {model.tensor(id), gguf_type_number(model.tensor(id).type)};
  }
}

void GgufDraft::write(const Path& path) const {
  constexpr size_t kAlignment = 32;
  std::ofstream out = create_file(path);
  out << "GGUF";
  put<uint32_t>(out, 3);
  put(out, std::array<uint64_t, 2>{tensors.size(), values.size()});
  for (const auto& [key, value] : values) {
    put(out, key);
    std::visit([&](const auto& held) { put_gguf_value(out, held); }, value);
  }
  uint64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const Shape shape = tensor.stored.shape;
    put(out, name);
    put<uint32_t>(out, shape.rows == 1 ? 1 : 2);
    put<uint64_t>(out, shape.columns);
    if (shape.rows != 1) put<uint64_t>(out, shape.rows);
    put(out, tensor.type_id);
    put(out, offset);
    offset += round_up(size_of(tensor.stored), kAlignment);
  }
  for (const auto& [name, tensor] : tensors) {
    const auto written = static_cast<size_t>(out.tellp());
    out << std::string(round_up(written, kAlignment) - written, '\0') << bytes_of(tensor.stored);
  }
}

void write_dllama_model(const Model& model, const Path& path, const std::map<int32_t, int32_t>& changes) {
  const ModelSpec& spec = model.spec;
  const std::map<WeightType, int32_t> ids{
      {WeightType::F32, 0}, {WeightType::F16, 1}, {WeightType::Q40, 2}, {WeightType::Q80, 3}};
  std::map<int32_t, int32_t> fields = changes;
  fields.insert({{0, 0},
                 {1, spec.experts > 1            ? 0xABCD02
                     : spec.has(Role::QueryNorm) ? 0xABCD01
                                                 : 0xABCD00},
                 {2, spec.width},
                 {3, spec.hidden},
                 {4, spec.layers},
                 {5, spec.heads},
                 {6, spec.kv_heads},
                 {7, spec.experts > 1 ? spec.experts : 0},
                 {8, spec.experts > 1 ? spec.active_experts : 0},
                 {9, spec.vocabulary},
                 {10, spec.context},
                 {11, 1},
                 {12, kTestRopeTheta},
                 {13, ids.at(spec.type({Role::Query}))}});
  if (spec.has(Role::QueryNorm)) fields.insert({{18, 1}, {19, spec.head_size}, {21, spec.hidden}});
  std::erase_if(fields, [](const auto& field) { return field.second < 0; });
  std::ofstream out = create_file(path);
  put_keyed_header(out, 0xA00ABCD, fields);
  const auto put_tensor = [&](TensorId id) { out << (spec.has(id.role) ? bytes_of(model.tensor(id)) : ""); };
  const std::vector<float> embedding = model.tensor({Role::Embedding}).values();
  out << std::string_view(reinterpret_cast<const char*>(embedding.data()), embedding.size() * sizeof(float));
  for (size_t layer = 0; layer < spec.layers; ++layer) {
    for (const Role role : {Role::Query, Role::Key, Role::Value, Role::AttentionOut, Role::Router})
      put_tensor({role, layer});
    for (size_t expert = 0; expert < spec.experts; ++expert) {
      for (const Role role : {Role::Gate, Role::Down, Role::Up}) put_tensor({role, layer, expert});
    }
    for (const Role role : {Role::QueryNorm, Role::KeyNorm, Role::AttentionNorm, Role::FeedForwardNorm})
      put_tensor({role, layer});
  }
  put_tensor({Role::OutputNorm});
  put_tensor({Role::Output});
}

void write_dllama_tokenizer(const DllamaTokens& tokens, const Path& path, bool old_form) {
  constexpr int32_t kLongestToken = 32;
  const auto size = static_cast<int32_t>(tokens.texts.size());
  std::ofstream out = create_file(path);
  if (old_form) {
    put(out, std::array{0x567123, size, kLongestToken, tokens.begin, tokens.end, -1});
  } else {
    const std::string chat_template = "{{ '<|start_header_id|>' }}";
    put_keyed_header(
        out, 0x567124,
        {{0, 1}, {1, size}, {2, kLongestToken}, {3, tokens.begin}, {7, chat_template.size()}, {9, 1}, {10, 1}});
    out << chat_template;
    put(out, tokens.end);
  }
  for (size_t id = 0; id < tokens.texts.size(); ++id) {
    put(out, tokens.scores.empty() ? -static_cast<float>(id) : tokens.scores[id]);
    put(out, static_cast<uint32_t>(tokens.texts[id].size()));
    out << tokens.texts[id];
  }
}

void write_safetensors(const std::vector<NamedTensor>& tensors, const Path& path) {
  const std::map<WeightType, std::string> names{
      {WeightType::F32, "F32"}, {WeightType::F16, "F16"}, {WeightType::BF16, "BF16"}};
  json header;
  std::string data;
  for (const NamedTensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", names.at(tensor.type)},
                           {"shape", tensor.shape},
                           {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes;
  }
  std::ofstream out = create_file(path);
  put(out, header.dump());
  out << data;
}

void write_huggingface_folder(const Model& model, const Path& folder, size_t parts) {
  const ModelSpec& spec = model.spec;
  std::filesystem::create_directories(folder);
  create_file(folder / "config.json") << json{{"model_type", "llama"},
                                              {"hidden_size", spec.width},
                                              {"intermediate_size", spec.hidden},
                                              {"num_hidden_layers", spec.layers},
                                              {"num_attention_heads", spec.heads},
                                              {"num_key_value_heads", spec.kv_heads},
                                              {"vocab_size", spec.vocabulary},
                                              {"max_position_embeddings", spec.context},
                                              {"rms_norm_eps", 1e-5},
                                              {"rope_theta", kTestRopeTheta},
                                              {"rope_scaling", nullptr}};
  create_file(folder / "tokenizer.json") << huggingface_tokenizer(spec.vocabulary);
  json index;
  for (size_t part = 0; part < parts; ++part) {
    const std::string file =
        parts == 1 ? "model.safetensors" : fmt::format("model-{:05}-of-{:05}.safetensors", part + 1, parts);
    std::vector<NamedTensor> tensors;
    const std::vector<TensorId> ids = spec.tensor_ids();
    for (size_t number = part; number < ids.size(); number += parts) {
      const TensorId id = ids[number];
      const StoredTensor& tensor = model.tensor(id);
      const std::string name = name_of(id, &Names::huggingface);
      index["weight_map"][name] = file;
      const bool rotated = id.role == Role::Query || id.role == Role::Key;
      tensors.push_back({name, tensor.type,
                         id.is_plain() ? std::vector{spec.width} : std::vector{tensor.shape.rows, tensor.shape.columns},
                         rotated ? with_rope_on_halves(tensor, spec.head_size) : std::string(bytes_of(tensor))});
    }
    write_safetensors(tensors, folder / file);
  }
  if (parts > 1) create_file(folder / "model.safetensors.index.json") << index;
}

std::string read_file(const Path& path) { return std::string(MappedFile(path).text()); }

void edit_json(const Path& path, const json& patch) {
  json value = json::parse(read_file(path));
  value.merge_patch(patch);
  write_file_atomically(path, value.dump());
}

}  // namespace dllama
