#include <algorithm>
#include <set>

#include "root/files/huggingface.h"
#include "root/files/huggingface_config.h"
#include "root/files/json_file.h"
#include "root/files/open.h"

namespace dllama {
namespace {

std::vector<Path> find_weight_files(const FileFinder& find) {
  if (const std::optional<Path> whole = find("model.safetensors")) return {*whole};
  const std::optional<Path> index = find("model.safetensors.index.json");
  if (!index) throw Error("it has no model.safetensors; PyTorch .bin weights are not supported");
  const Json listing = read_json_object(*index);
  std::set<std::string> names;
  for (const Json& name : member(listing, "weight_map")) {
    if (!name.is_string())
      throw Error("the weight_map of {} holds {:.40}, which is no file name", index->filename().string(), name.dump());
    names.insert(name.get<std::string>());
  }
  if (names.empty()) throw Error("{} has no weight_map", index->filename().string());
  std::vector<Path> paths;
  for (const std::string& name : names) {
    const std::optional<Path> path = Path(name).has_parent_path() ? std::nullopt : find(name);
    if (!path) throw Error("its part {} is missing", name);
    paths.push_back(*path);
  }
  return paths;
}

/// Names the tensors as a model without a vision tower would.
NamedTensors language_tensors(const NamedTensors& all, bool has_tower) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : all) {
    const auto mentions = [&](const char* part) { return name.contains(part); };
    if (name.ends_with("rotary_emb.inv_freq")) continue;
    if (has_tower && (mentions("vision_tower.") || mentions("vision_model.") || mentions("multi_modal_projector.") ||
                      mentions("model.connector.")))
      continue;
    std::string plain_name = name;
    for (const auto& [from, to] : {std::pair<std::string_view, const char*>{"language_model.", ""},
                                   {"model.language_model.", "model."},
                                   {"model.text_model.", "model."}}) {
      if (name.starts_with(from)) plain_name = to + name.substr(from.size());
    }
    tensors.emplace(plain_name, tensor);
  }
  return tensors;
}

/// Gemma's checkpoints hold what a norm's weights have on top of one.
void add_one_to_norms(Model& model) {
  for (const TensorId id : model.spec.tensor_ids()) {
    if (!id.is_plain()) continue;
    std::vector<float> values = model.tensor(id).values();
    for (float& value : values) value += 1;
    model.tensors[id.index()] = {StoredTensor::of_values(model.spec.shape(id.role), std::move(values))};
  }
}

}  // namespace

NamedTensors read_huggingface_tensors(const FileFinder& find) {
  NamedTensors tensors;
  for (const Path& path : find_weight_files(find)) {
    const MappedFile file = map_model_file(path);
    blame_on(path.filename().string(), [&] { tensors.merge(read_safetensors(file)); });
  }
  return tensors;
}

Model read_huggingface_model(const FileFinder& find) {
  const std::optional<Path> config_path = find("config.json");
  if (!config_path) throw Error("it has no config.json; give the folder that holds one, or a GGUF file itself");
  HuggingFaceConfig config{};
  blame_on("config.json", [&] { config = read_huggingface_config(*config_path); });
  Model& model = config.model;
  const auto tensor_name = [&](TensorId id) {
    return huggingface_tensor_name(model.spec, id, config.type == "mixtral");
  };

  NamedTensors tensors = language_tensors(read_huggingface_tensors(find), config.has_tower);
  const std::string output = tensor_name({Role::Output});
  if (config.ties_output) {
    // Either name may be the one that was saved.
    if (auto entry = tensors.extract(output)) tensors.emplace(tensor_name({Role::Embedding}), entry.mapped());
  } else if (!tensors.contains(output)) {
    throw Error("the tensor {} is missing", output);
  }
  model.adopt(std::move(tensors), tensor_name);
  if (config.type == "gemma3_text") add_one_to_norms(model);
  return model;
}

}  // namespace dllama
