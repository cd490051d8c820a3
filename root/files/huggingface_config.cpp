#include "root/files/huggingface_config.h"

#include <algorithm>
#include <cmath>

#include "root/files/json_file.h"

namespace dllama {
namespace {

/// For each model type, its architecture and the values that transformers assumes. Files leave those out.
constexpr std::string_view kTypes = R"({
  "llama": {"architecture": "llama", "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
            "num_attention_heads": 32, "vocab_size": 32000, "max_position_embeddings": 2048},
  "mistral": {"architecture": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
              "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 32000,
              "max_position_embeddings": 131072, "use_sliding_window": true, "sliding_window": 4096},
  "mixtral": {"architecture": "llama", "num_key_value_heads": 8, "max_position_embeddings": 131072, "rope_theta": 1e6,
              "rms_norm_eps": 1e-5, "use_sliding_window": true, "num_local_experts": 8, "num_experts_per_tok": 2},
  "qwen2": {"architecture": "qwen2", "max_position_embeddings": 32768, "max_window_layers": 28},
  "qwen3": {"architecture": "qwen3", "max_position_embeddings": 32768, "max_window_layers": 28, "head_dim": 128},
  "qwen3_moe": {"architecture": "qwen3moe", "max_position_embeddings": 32768, "num_key_value_heads": 4,
                "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": false},
  "gemma3_text": {"architecture": "gemma3", "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "vocab_size": 262208,
                  "max_position_embeddings": 131072, "rope_theta": 1e6, "rope_local_base_freq": 10000,
                  "query_pre_attn_scalar": 256, "use_sliding_window": true, "sliding_window": 4096,
                  "tie_word_embeddings": true}
})";

void refuse_what_is_not_implemented(const Json& config, const Architecture& architecture) {
  const bool gelu = architecture.activation == Activation::Gelu;
  const char* usual = gelu ? "gelu_pytorch_tanh" : "silu";
  if (const auto activation = setting<std::string>(config, gelu ? "hidden_activation" : "hidden_act", usual);
      activation != usual) {
    throw Error("the activation '{}' is not supported", activation);
  }
  const Json implemented{{"attn_logit_softcapping", 0},          {"final_logit_softcapping", 0},
                         {"use_bidirectional_attention", false}, {"decoder_sparse_step", 1},
                         {"mlp_only_layers", Json::array()},     {"norm_topk_prob", true}};
  for (const auto& [key, only_value] : implemented.items()) {
    if (const Json& value = member(config, key.c_str()); !value.is_null() && value != only_value) {
      throw Error("the setting {} is supported only as {}", key, only_value.dump());
    }
  }
}

RopeSettings read_rope(const Json& config) {
  const Json& all = member(config, member(config, "rope_scaling").is_null() ? "rope_parameters" : "rope_scaling");
  const Json& rope = all.contains("full_attention") ? all["full_attention"] : all;
  const auto either = [&](const char* key, double fallback) {
    return setting<double>(rope, key, setting<double>(config, key, fallback));
  };
  const auto number = [&](const char* key, std::optional<double> fallback = {}) {
    return setting<double>(rope, key, fallback);
  };
  if (either("partial_rotary_factor", 1) != 1) throw Error("RoPE over part of a head is not supported");
  const double theta = either("rope_theta", 10000);
  const auto type = setting<std::string>(rope, "rope_type", setting<std::string>(rope, "type", "default"));
  using Scaling = RopeSettings::Scaling;
  if (type == "default") return {theta};
  if (type == "linear") return {theta, Scaling::Linear, number("factor")};
  if (type == "llama3") {
    return {theta,
            Scaling::Llama3,
            number("factor"),
            number("original_max_position_embeddings"),
            number("low_freq_factor"),
            number("high_freq_factor")};
  }
  if (type != "yarn") throw Error("the RoPE scaling '{}' is not supported", type);
  if (number("mscale_all_dim", 0) != 0 || !setting<bool>(rope, "truncate", true))
    throw Error("YaRN with mscale_all_dim or without truncate is not supported");
  RopeSettings yarn{theta,
                    Scaling::Yarn,
                    number("factor"),
                    either("original_max_position_embeddings", setting<double>(config, "max_position_embeddings")),
                    number("beta_slow", 1),
                    number("beta_fast", 32)};
  yarn.magnitude = number("attention_factor", yarn.usual_magnitude());
  return yarn;
}

void read_window(const Json& config, Model& model) {
  if (!setting<bool>(config, "use_sliding_window", false)) return;
  ModelSpec& spec = model.spec;
  const size_t period = model.architecture->window_period;
  set_window(spec, setting<size_t>(config, "sliding_window", 0),
             setting<size_t>(config, "sliding_window_pattern", period));
  std::fill_n(spec.windowed_layers.begin(), std::min(spec.layers, setting<size_t>(config, "max_window_layers", 0)),
              false);
  if (const Json& kinds = member(config, "layer_types"); kinds.is_array()) {
    spec.windowed_layers.clear();
    for (const Json& kind : kinds) spec.windowed_layers.push_back(kind == "sliding_attention");
  }
  if (period == 0) return;
  const Json& rope = member(member(config, "rope_parameters"), "sliding_attention");
  if (setting<std::string>(rope, "rope_type", "default") != "default")
    throw Error("RoPE scaling within a sliding window is not supported");
  model.rope.windowed_theta = setting<double>(rope, "rope_theta", setting<double>(config, "rope_local_base_freq"));
}

Model read_model(const Json& config) {
  Model model{.architecture = &find_architecture(setting<std::string>(config, "architecture"))};
  refuse_what_is_not_implemented(config, *model.architecture);
  const auto count = [&](const char* key, std::optional<size_t> fallback = {}) {
    return setting<size_t>(config, key, fallback);
  };
  ModelSpec& spec = model.spec = {
      .width = count("hidden_size"),
      .hidden = count(config.contains("moe_intermediate_size") ? "moe_intermediate_size" : "intermediate_size"),
      .layers = count("num_hidden_layers"),
      .heads = count("num_attention_heads"),
      .vocabulary = count("vocab_size"),
      .context = count("max_position_embeddings"),
      .norm_epsilon = static_cast<float>(setting<double>(config, "rms_norm_eps", 1e-6)),
      .rope_layout = RopeLayout::Halves,
      .experts = count("num_local_experts", count("num_experts", 1)),
      .active_experts = count("num_experts_per_tok", 1),
      .score_divisor = static_cast<float>(setting<double>(config, "query_pre_attn_scalar", 0))};
  spec.kv_heads = count("num_key_value_heads", spec.heads);
  spec.head_size = count("head_dim", spec.width / std::max<size_t>(1, spec.heads));
  spec.validate_sizes();
  model.architecture->apply_to(spec);
  model.rope = read_rope(config);
  // Users turn YaRN on by its settings alone.
  if (const double longer = model.rope.factor * model.rope.original_context;
      model.rope.scaling == RopeSettings::Scaling::Yarn && longer > 0) {
    spec.context = std::max(spec.context, static_cast<size_t>(std::min(longer, 0x1p24)));
  }
  read_window(config, model);
  return model;
}

}  // namespace

HuggingFaceConfig read_huggingface_config(const Path& path) {
  const Json whole = read_json_object(path);
  if (const Json& packing = member(whole, "quantization_config"); !packing.is_null()) {
    throw Error("weights quantised by '{}' are not supported", setting<std::string>(packing, "quant_method", "?"));
  }
  auto type = setting<std::string>(whole, "model_type");
  const bool has_tower = type == "gemma3" || type == "llava" || type == "idefics3" || type == "smolvlm";
  const Json& given = has_tower ? member(whole, "text_config") : whole;
  if (has_tower) type = setting<std::string>(given, "model_type", type == "gemma3" ? "gemma3_text" : "llama");
  Json config = member(Json::parse(kTypes), type.c_str());
  if (config.is_null()) throw Error("the architecture '{}' is not supported", type);
  for (const auto& [key, value] : given.items()) config[key] = value;
  return {read_model(config), type,
          setting<bool>(whole, "tie_word_embeddings", setting<bool>(config, "tie_word_embeddings", false)), has_tower};
}

}  // namespace dllama
