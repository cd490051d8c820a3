#include <array>

#include "root/files/gguf.h"
#include "root/files/rope.h"

namespace dllama {
namespace {

/// Parts are named like model-00002-of-00005.gguf, and counted from 0 here.
Gguf open_part(const Gguf& any_part, size_t part) {
  const auto suffix = [&](size_t index) {
    return fmt::format("-{:05}-of-{:05}.gguf", index + 1, any_part.count("split.count"));
  };
  const std::string name = any_part.path().string();
  const std::string own_suffix = suffix(any_part.count("split.no"));
  if (!name.ends_with(own_suffix)) throw Error("this is part of a split model, so its name must end in {}", own_suffix);
  return Gguf(MappedFile(name.substr(0, name.size() - own_suffix.size()) + suffix(part)));
}

/// The settings under the architecture's name.
class Settings {
 public:
  Settings(const Gguf& gguf, std::string_view architecture) : gguf_(gguf), prefix_(std::string(architecture) + ".") {}

  [[nodiscard]] bool has(const char* key) const { return gguf_.has(prefix_ + key); }
  size_t count(const char* key, std::optional<size_t> fallback = {}) const {
    return gguf_.count(prefix_ + key, fallback);
  }
  double number(const char* key, std::optional<double> fallback = {}) const {
    return gguf_.number(prefix_ + key, fallback);
  }
  std::string_view text(const char* key, std::string_view fallback) const {
    return gguf_.text(prefix_ + key, fallback);
  }

 private:
  const Gguf& gguf_;
  std::string prefix_;
};

ModelSpec read_spec(const Settings& settings, const Architecture& architecture, size_t vocabulary) {
  for (const char* key : {"final_logit_softcapping", "attn_logit_softcapping", "attention.scale", "expert_shared_count",
                          "rope.scaling.yarn_log_multiplier"}) {
    if (settings.number(key, 0) != 0) throw Error("the setting {} is not supported", key);
  }
  ModelSpec spec{.width = settings.count("embedding_length"),
                 .layers = settings.count("block_count"),
                 .heads = settings.count("attention.head_count"),
                 .vocabulary = vocabulary,
                 .context = settings.count("context_length"),
                 .norm_epsilon = static_cast<float>(settings.number("attention.layer_norm_rms_epsilon")),
                 .rope_layout = architecture.rope_layout,
                 .experts = std::max<size_t>(1, settings.count("expert_count", 1))};
  if (spec.experts > 1) spec.active_experts = settings.count("expert_used_count");
  spec.hidden =
      settings.count(spec.experts > 1 && settings.has("expert_feed_forward_length") ? "expert_feed_forward_length"
                                                                                    : "feed_forward_length");
  spec.kv_heads = settings.count("attention.head_count_kv", spec.heads);
  spec.head_size = settings.count("attention.key_length", spec.width / std::max<size_t>(1, spec.heads));
  spec.validate_sizes();
  architecture.apply_to(spec);
  spec.score_divisor = gguf_score_divisor(architecture, spec);
  set_window(spec, settings.count("attention.sliding_window", 0),
             settings.count("attention.sliding_window_pattern", architecture.window_period));
  return spec;
}

RopeSettings read_rope(const Settings& settings, const Model& model, NamedTensors& tensors) {
  const size_t head_size = model.spec.head_size;
  if (const size_t turned = settings.count("rope.dimension_count", head_size); turned != head_size) {
    throw Error("RoPE over {} of a head's {} channels is not supported", turned, head_size);
  }
  RopeSettings rope{.theta = settings.number("rope.freq_base", 10000)};
  const std::string_view scaling = settings.text("rope.scaling.type", "linear");
  if (scaling != "linear" && scaling != "none" && scaling != "yarn")
    throw Error("the RoPE scaling '{}' is not supported", scaling);
  if (const double factor = settings.number("rope.scaling.factor", settings.number("rope.scale_linear", 0));
      factor != 0 && scaling != "none") {
    rope.scaling = scaling == "yarn" ? RopeSettings::Scaling::Yarn : RopeSettings::Scaling::Linear;
    rope.factor = factor;
  }
  rope.original_context =
      static_cast<double>(settings.count("rope.scaling.original_context_length", model.spec.context));
  rope.few_turns = settings.number("rope.scaling.yarn_beta_slow", rope.few_turns);
  rope.many_turns = settings.number("rope.scaling.yarn_beta_fast", rope.many_turns);
  rope.magnitude = settings.number("rope.scaling.yarn_attn_factor",
                                   rope.usual_magnitude() * settings.number("rope.scaling.attn_factor", 1));
  if (model.architecture->window_period > 0) rope.windowed_theta = settings.number("rope.freq_base_swa", 10000);
  if (const auto entry = tensors.extract("rope_freqs.weight")) {
    if (entry.mapped().shape != Shape{1, head_size / 2}) throw Error("the tensor {} has the wrong size", entry.key());
    rope.divisors = entry.mapped().values();
  }
  return rope;
}

/// Gives each expert a tensor of its own, as early files did.
void cut_stacks(const ModelSpec& spec, NamedTensors& tensors) {
  for (TensorId id : spec.tensor_ids()) {
    const auto entry =
        spec.stack_size(id.role) > 1 ? tensors.extract(gguf_tensor_name(spec, id)) : NamedTensors::node_type();
    if (!entry) continue;
    StoredTensor expert = entry.mapped();
    if (expert.shape.rows % spec.experts != 0)
      throw Error("the tensor {} does not hold {} experts", entry.key(), spec.experts);
    expert.shape.rows /= spec.experts;
    for (; id.expert < spec.experts; ++id.expert, expert.data += expert.shape.rows * expert.stride())
      tensors.emplace(gguf_expert_name(id), expert);
  }
}

}  // namespace

float gguf_score_divisor(const Architecture& architecture, const ModelSpec& spec) {
  const size_t width_per_head = spec.width / spec.heads;
  return static_cast<float>(architecture.name == "gemma3" && spec.layers == 62 ? width_per_head : spec.head_size);
}

Gguf first_part(const Gguf& gguf) { return gguf.count("split.no", 0) == 0 ? gguf : open_part(gguf, 0); }

Model read_gguf_model(const Gguf& gguf) {
  const std::string_view name = gguf.text("general.architecture");
  if (name == "clip") throw Error("this is a vision tower; give it with --mmproj");
  Model model{.architecture = &find_architecture(name)};
  constexpr size_t kMostParts = 1024;
  if (gguf.count("split.count", 1) > kMostParts) throw Error("it claims more than {} parts", kMostParts);
  NamedTensors tensors = gguf.tensors();
  for (size_t part = 1; part < gguf.count("split.count", 1); ++part) tensors.merge(open_part(gguf, part).tensors());
  const std::string embedding = gguf_tensor_name(model.spec, {Role::Embedding});
  if (!tensors.contains(embedding)) throw Error("the tensor {} is missing", embedding);

  const Settings settings(gguf, name);
  const ModelSpec& spec = model.spec = read_spec(settings, *model.architecture, tensors[embedding].shape.rows);
  model.rope = read_rope(settings, model, tensors);
  cut_stacks(spec, tensors);
  model.adopt(std::move(tensors), [&](TensorId id) {
    return spec.stack_size(id.role) > 1 ? gguf_expert_name(id) : gguf_tensor_name(spec, id);
  });
  return model;
}

}  // namespace dllama
