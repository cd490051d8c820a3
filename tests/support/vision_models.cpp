#include "tests/support/vision_models.h"

#include <zlib.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "common/system/random.h"
#include "tests/support/numbers.h"

namespace dllama {
namespace {

using nlohmann::json;

StoredTensor made_up_weights(const std::string& name, const std::vector<size_t>& shape) {
  std::vector<float> values(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
  const size_t inputs = values.size() / shape[0];
  const double scale = shape.size() > 1 ? 2 / std::sqrt(inputs) : 0.3;
  const double offset = shape.size() == 1 && name.ends_with("weight") ? 1 : 0;
  const uint32_t key = checksum(bytes_of(name));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>((static_cast<double>(derive_key(key, i) % 2001) / 1000 - 1) * scale + offset);
  }
  const Shape folded{values.size() / shape.back(), shape.back()};
  return StoredTensor::of_values(folded, std::move(values));
}

std::string mmproj_name(std::string name, bool is_older) {
  const std::vector<std::pair<std::string, std::string>> changes{{"vision_tower", "v"},
                                                                 {"vision_model", "v"},
                                                                 {"embeddings.", ""},
                                                                 {"embedding", "embd"},
                                                                 {"encoder.layers", "blk"},
                                                                 {"multi_modal_projector.linear_1", "mm.0"},
                                                                 {"multi_modal_projector.linear_2", "mm.2"},
                                                                 {"connector.modality_projection.proj", "mm.model.fc"},
                                                                 {"self_attn.", "attn_"},
                                                                 {"_proj", ""},
                                                                 {"layer_norm", "ln"},
                                                                 {"layernorm", "ln"},
                                                                 {"layrnorm", "ln"},
                                                                 {"mlp.fc1", is_older ? "ffn_down" : "ffn_up"},
                                                                 {"mlp.fc2", is_older ? "ffn_up" : "ffn_down"}};
  for (const auto& [from, to] : changes) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

}  // namespace

json recorded_vision(const std::string& name) {
  return json::parse(read_file(DLLAMA_TEST_DATA "/vision.json")).at(name);
}

double sampled_error(std::span<const float> rows, const std::vector<float>& expected) {
  std::vector<float> samples(expected.size());
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = rows[i * (rows.size() - 1) / (samples.size() - 1)];
  return relative_error(samples, expected);
}

uint32_t checksum(std::span<const std::byte> bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void write_made_up_weights(const json& shapes, const std::string& prefix, const Path& folder) {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, shape] : shapes.items()) {
    const StoredTensor tensor = made_up_weights(name, shape);
    tensors.push_back({prefix + name,
                       tensor.type,
                       shape,
                       {reinterpret_cast<const char*>(tensor.data), tensor.shape.rows * tensor.stride()}});
  }
  write_safetensors(tensors, folder / "model.safetensors");
}

void write_vision_folder(const json& recorded, const Path& folder) {
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "config.json") << recorded["config"];
  std::ofstream(folder / "preprocessor_config.json") << recorded["processor"];
  write_made_up_weights(recorded["shapes"], "model.", folder);
}

GgufDraft mmproj_draft(const json& recorded, bool is_older) {
  const bool is_llava = recorded["config"]["model_type"] == "llava";
  const auto size = [&](const char* key) { return recorded["config"]["vision_config"][key].get<uint32_t>(); };
  const uint32_t layers = size("num_hidden_layers") - (is_llava ? 1 : 0);
  const std::vector halves{0.5F, 0.5F, 0.5F};
  GgufDraft draft;
  draft.values = {{"general.architecture", "clip"},
                  {"clip.projector_type", is_llava ? "mlp" : "idefics3"},
                  {"clip.use_gelu", is_llava ? 0U : 1U},
                  {"clip.vision.image_size", size("image_size")},
                  {"clip.vision.patch_size", size("patch_size")},
                  {"clip.vision.embedding_length", size("hidden_size")},
                  {"clip.vision.block_count", layers},
                  {"clip.vision.attention.head_count", size("num_attention_heads")},
                  {"clip.vision.attention.layer_norm_epsilon", is_llava ? 1e-5F : 1e-6F},
                  {"clip.vision.image_mean", is_llava ? std::vector{0.48145466F, 0.4578275F, 0.40821073F} : halves},
                  {"clip.vision.image_std", is_llava ? std::vector{0.26862954F, 0.26130258F, 0.27577711F} : halves}};
  if (!is_llava) {
    draft.values["clip.vision.projector.scale_factor"] = recorded["config"]["scale_factor"].get<uint32_t>();
    draft.values["clip.vision.preproc_image_size"] = recorded["processor"]["size"]["longest_edge"].get<uint32_t>();
  } else if (is_older) {
    draft.values.erase("clip.projector_type");
  } else {
    draft.values["clip.vision.feature_layer"] = std::vector{layers};
  }
  for (const auto& [name, shape] : recorded["shapes"].items()) {
    const std::string new_name = mmproj_name(name, is_older);
    const bool is_dropped = new_name.starts_with("v.blk." + std::to_string(layers)) || new_name.starts_with("v.post");
    if (!is_llava || !is_dropped) draft.tensors[new_name] = {made_up_weights(name, shape), 0};
  }
  return draft;
}

}  // namespace dllama
