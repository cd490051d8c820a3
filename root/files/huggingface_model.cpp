#include <array>
#include <set>

#include "root/files/huggingface.h"
#include "root/files/json_file.h"
#include "root/files/open.h"
#include "root/files/rope.h"

namespace dllama {
namespace {

std::string tensor_name(TensorId id) {
  constexpr std::array<const char*, kModelRoles + kLayerRoles> kNames{
      "model.embed_tokens",       "model.norm",       "lm_head",          "input_layernorm",
      "self_attn.q_proj",         "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj",
      "post_attention_layernorm", "mlp.gate_proj",    "mlp.up_proj",      "mlp.down_proj"};
  const auto role = static_cast<size_t>(id.role);
  return role < kModelRoles ? fmt::format("{}.weight", kNames[role])
                            : fmt::format("model.layers.{}.{}.weight", id.layer, kNames[role]);
}

std::vector<float> read_rope(const Json& config, size_t head_size) {
  const Json& rope = member(config, member(config, "rope_scaling").is_null() ? "rope_parameters" : "rope_scaling");
  const auto either = [&](const char* key, double fallback) {
    return setting<double>(rope, key, setting<double>(config, key, fallback));
  };
  if (either("partial_rotary_factor", 1) != 1) throw Error("RoPE over part of a head is not supported");
  std::vector<float> frequencies = rope_frequencies(head_size, either("rope_theta", 10000));
  const auto type = setting<std::string>(rope, "rope_type", setting<std::string>(rope, "type", "default"));
  const auto number = [&](const char* key) { return setting<double>(rope, key); };
  if (type == "llama3") {
    apply_llama3_scaling(frequencies, {number("factor"), number("low_freq_factor"), number("high_freq_factor"),
                                       number("original_max_position_embeddings")});
  } else if (type == "linear") {
    slow_all_frequencies(frequencies, number("factor"));
  } else if (type != "default") {
    throw Error("the RoPE scaling '{}' is not supported", type);
  }
  return frequencies;
}

ModelSpec read_spec(const Json& config) {
  const auto type = setting<std::string>(config, "model_type");
  if (type != "llama" && type != "mistral") throw Error("the architecture '{}' is not supported", type);
  if (const auto activation = setting<std::string>(config, "hidden_act", "silu"); activation != "silu") {
    throw Error("the activation '{}' is not supported", activation);
  }
  if (const Json& packing = member(config, "quantization_config"); !packing.is_null()) {
    throw Error("weights quantised by '{}' are not supported", setting<std::string>(packing, "quant_method", "?"));
  }
  ModelSpec spec{.width = setting<size_t>(config, "hidden_size"),
                 .hidden = setting<size_t>(config, "intermediate_size"),
                 .layers = setting<size_t>(config, "num_hidden_layers"),
                 .heads = setting<size_t>(config, "num_attention_heads"),
                 .vocabulary = setting<size_t>(config, "vocab_size"),
                 .context = setting<size_t>(config, "max_position_embeddings", 2048),
                 .norm_epsilon = static_cast<float>(setting<double>(config, "rms_norm_eps", 1e-6)),
                 .rope_layout = RopeLayout::Halves};
  spec.kv_heads = setting<size_t>(config, "num_key_value_heads", spec.heads);
  spec.head_size = setting<size_t>(config, "head_dim", spec.width / std::max<size_t>(1, spec.heads));
  // Within its window, a model with a sliding window attends to everything.
  if (type == "mistral") spec.context = std::min(spec.context, setting<size_t>(config, "sliding_window", spec.context));
  spec.validate_sizes();
  spec.rope_frequencies = read_rope(config, spec.head_size);
  return spec;
}

std::vector<Path> find_weight_files(const FileFinder& find) {
  if (const std::optional<Path> whole = find("model.safetensors")) return {*whole};
  const std::optional<Path> index = find("model.safetensors.index.json");
  if (!index) throw Error("it has no model.safetensors; PyTorch .bin weights are not supported");
  const Json listing = read_json_object(*index);
  std::set<std::string> names;
  for (const Json& name : member(listing, "weight_map")) names.insert(name.get<std::string>());
  std::vector<Path> paths;
  for (const std::string& name : names) {
    const std::optional<Path> path = Path(name).has_parent_path() ? std::nullopt : find(name);
    if (!path) throw Error("its part {} is missing", name);
    paths.push_back(*path);
  }
  return paths;
}

}  // namespace

Model read_huggingface_model(const FileFinder& find) {
  const std::optional<Path> config_path = find("config.json");
  if (!config_path) throw Error("it has no config.json");
  const Json config = read_json_object(*config_path);
  Model model{read_spec(config)};

  NamedTensors tensors;
  for (const Path& path : find_weight_files(find)) {
    const MappedFile file = map_model_file(path);
    blame_on(path.filename().string(), [&] { tensors.merge(read_safetensors(file)); });
  }
  std::erase_if(tensors, [](const auto& entry) { return entry.first.ends_with("rotary_emb.inv_freq"); });
  const std::string output = tensor_name({Role::Output});
  if (setting<bool>(config, "tie_word_embeddings", false)) {
    // Either name may be the one that was saved.
    if (auto entry = tensors.extract(output)) tensors.emplace(tensor_name({Role::Embedding}), entry.mapped());
  } else if (!tensors.contains(output)) {
    throw Error("the tensor {} is missing", output);
  }
  model.adopt(std::move(tensors), [](TensorId id) { return tensor_name(id); });
  return model;
}

}  // namespace dllama
