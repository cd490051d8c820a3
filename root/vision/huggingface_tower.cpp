// A setting that a folder leaves out has the default of its class in transformers.
#include <algorithm>

#include "common/system/report.h"
#include "root/files/json_file.h"
#include "root/vision/tower.h"

namespace dllama {
namespace {

using Channels = std::array<double, kChannels>;

constexpr Channels kClipMean{0.48145466, 0.4578275, 0.40821073};
constexpr Channels kClipDeviation{0.26862954, 0.26130258, 0.27577711};
constexpr Channels kHalves{0.5, 0.5, 0.5};

/// Since version 5, transformers keeps these inside the processor's file.
Json read_image_settings(const FileFinder& find) {
  if (const std::optional<Path> path = find("processor_config.json")) {
    const Json processor = read_json_object(*path);
    if (const Json& nested = member(processor, "image_processor"); nested.is_object()) return nested;
  }
  const std::optional<Path> path = find("preprocessor_config.json");
  if (!path) throw Error("preprocessor_config.json is missing");
  return read_json_object(*path);
}

Channels channels_setting(const Json& settings, const char* key, const Channels& fallback) {
  const Json& value = member(settings, key);
  return value.is_null() ? fallback : per_channel(value.get<std::vector<double>>(), key);
}

/// Older folders give a size as a bare number.
size_t size_setting(const Json& settings, const char* key, const char* part, size_t fallback) {
  const Json& value = member(settings, key);
  return value.is_object() ? setting<size_t>(value, part) : setting<size_t>(settings, key, fallback);
}

Processor read_processor(const Json& settings, bool is_llava) {
  for (const char* step : {"do_resize", "do_rescale", "do_normalize", "do_center_crop"}) {
    if (!setting<bool>(settings, step, true)) throw Error("an image processor without {} is not supported", step);
  }
  // Pillow's numbers for them.
  const auto resample = setting<size_t>(settings, "resample", is_llava ? 3 : 1);
  if (resample < 1 || resample > 3) throw Error("the resampling filter {} is not supported", resample);
  Processor processor{.filter = std::array{Filter::Lanczos, Filter::Bilinear, Filter::Bicubic}[resample - 1],
                      .mean = channels_setting(settings, "image_mean", is_llava ? kClipMean : kHalves),
                      .deviation = channels_setting(settings, "image_std", is_llava ? kClipDeviation : kHalves)};
  if (is_llava) {
    processor.framing = setting<bool>(settings, "do_pad", false) ? Framing::Pad : Framing::Crop;
    processor.side = size_setting(settings, "crop_size", "height", 224);
    processor.edge = size_setting(settings, "size", "shortest_edge", 224);
  } else {
    processor.framing = setting<bool>(settings, "do_image_splitting", true) ? Framing::Split : Framing::Stretch;
    processor.side = size_setting(settings, "max_image_size", "longest_edge", 364);
    processor.edge = size_setting(settings, "size", "longest_edge", 4 * 364);
  }
  return processor;
}

Activation activation_named(const std::string& name) {
  if (name == "quick_gelu") return Activation::QuickGelu;
  // The tanh form is within 0.0005 of the exact one.
  if (name == "gelu_pytorch_tanh" || name == "gelu_new" || name == "gelu") return Activation::Gelu;
  throw Error("the tower's activation {} is not supported", printable(name));
}

/// How many layers lie before the one whose input the projector takes.
size_t llava_layers(const Json& config, size_t all_layers) {
  const auto kind = setting<std::string>(member(config, "vision_config"), "model_type", "clip_vision_model");
  if (kind != "clip_vision_model") throw Error("LLaVA with a {} tower is not supported", printable(kind));
  for (const auto& [key, usual] :
       {std::pair{"vision_feature_select_strategy", "default"}, std::pair{"projector_hidden_act", "gelu"}}) {
    if (const auto value = setting<std::string>(config, key, usual); value != usual) {
      throw Error("LLaVA with the {} '{}' is not supported", key, printable(value));
    }
  }
  const auto index = setting<double>(config, "vision_feature_layer", -2);
  const double layers = index < 0 ? static_cast<double>(all_layers) + 1 + index : index;
  if (layers < 1 || layers > static_cast<double>(all_layers) || layers > UINT32_MAX) {
    throw Error("a tower of {} layers has no feature layer {}", all_layers, index);
  }
  return static_cast<size_t>(layers);
}

/// What comes before `ending` in a tensor's name. Versions of transformers nest the same parts differently.
std::string prefix_before(const NamedTensors& tensors, std::string_view ending) {
  const auto found = std::ranges::find_if(tensors, [&](const auto& entry) { return entry.first.ends_with(ending); });
  if (found == tensors.end()) throw Error("the tensor {} is missing", ending);
  return found->first.substr(0, found->first.size() - ending.size());
}

TowerNames names_in(const NamedTensors& tensors, bool is_llava) {
  const std::string tower = prefix_before(tensors, "embeddings.patch_embedding.weight");
  TowerNames names{.patches = tower + "embeddings.patch_embedding",
                   .positions = tower + "embeddings.position_embedding",
                   .layers = tower + "encoder.layers.",
                   .in_layer = {"layer_norm1", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                "self_attn.out_proj", "layer_norm2", "mlp.fc1", "mlp.fc2"}};
  if (is_llava) {
    const std::string projector = prefix_before(tensors, "multi_modal_projector.linear_1.weight");
    names.class_token = tower + "embeddings.class_embedding";
    names.first_norm = tower + "pre_layrnorm";  // so spelled
    names.projector = {projector + "multi_modal_projector.linear_1", projector + "multi_modal_projector.linear_2"};
  } else {
    names.last_norm = tower + "post_layernorm";
    names.projector = {prefix_before(tensors, "modality_projection.proj.weight") + "modality_projection.proj"};
  }
  return names;
}

}  // namespace

std::optional<Tower> read_huggingface_tower(const FileFinder& find) {
  const std::optional<Path> path = find("config.json");
  if (!path) throw Error("config.json is missing");
  const Json config = read_json_object(*path);
  const Json& vision = member(config, "vision_config");
  if (vision.is_null()) return std::nullopt;
  const auto kind = setting<std::string>(config, "model_type");
  const bool is_llava = kind == "llava";
  if (!is_llava && kind != "idefics3" && kind != "smolvlm") {
    notice("Leaving out the vision tower of {}: those of llava, idefics3 and smolvlm are supported", printable(kind));
    return std::nullopt;
  }

  Tower tower;
  ModelSpec& spec = tower.spec;
  spec.width = setting<size_t>(vision, "hidden_size", is_llava ? 768 : 1152);
  spec.heads = setting<size_t>(vision, "num_attention_heads", is_llava ? 12 : 16);
  spec.layers = setting<size_t>(vision, "num_hidden_layers", 12);
  if (is_llava) spec.layers = llava_layers(config, spec.layers);
  spec.norm_epsilon = static_cast<float>(setting<double>(vision, "layer_norm_eps", is_llava ? 1e-5 : 1e-6));
  spec.activation =
      activation_named(setting<std::string>(vision, "hidden_act", is_llava ? "quick_gelu" : "gelu_pytorch_tanh"));
  tower.patch = setting<size_t>(vision, "patch_size", 32);
  tower.merge = is_llava ? 1 : setting<size_t>(config, "scale_factor", 2);
  tower.processor = read_processor(read_image_settings(find), is_llava);

  const NamedTensors tensors = read_huggingface_tensors(find);
  tower.adopt(tensors, names_in(tensors, is_llava));
  return tower;
}

}  // namespace dllama
