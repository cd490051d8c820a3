#include "root/vision/tower.h"

#include <algorithm>

#include "common/system/error.h"

namespace dllama {
namespace {

constexpr size_t kMostPatches = 4096;

const StoredTensor& find_tensor(const NamedTensors& named, const std::string& name) {
  const auto entry = named.find(name);
  if (entry == named.end()) throw Error("the tensor {} is missing", name);
  return entry->second;
}

StoredTensor take(const NamedTensors& named, const std::string& name, Shape shape) {
  const StoredTensor& tensor = find_tensor(named, name);
  if (tensor.shape != shape) {
    throw Error("the tensor {} is {} x {}, but the tower's settings make it {} x {}", name, tensor.shape.rows,
                tensor.shape.columns, shape.rows, shape.columns);
  }
  return tensor;
}

StoredTensor take_bias(const NamedTensors& named, const std::string& name, size_t size) {
  return named.contains(name + ".bias") ? take(named, name + ".bias", {1, size}) : StoredTensor{};
}

std::optional<Affine> take_norm(const NamedTensors& named, const std::string& name, size_t width) {
  if (name.empty()) return std::nullopt;
  return Affine{take(named, name + ".weight", {1, width}), take(named, name + ".bias", {1, width})};
}

Role bias_of(Role role) {
  const auto* found = std::ranges::find_if(kRoleInfos, [&](const RoleInfo& entry) { return entry.bias_of == role; });
  return static_cast<Role>(found - kRoleInfos.begin());
}

void complete_spec(Tower& tower, size_t hidden, bool has_class_token) {
  ModelSpec& spec = tower.spec;
  tower.processor.validate();
  if (tower.patch == 0 || tower.patch > tower.processor.side || tower.patch_count() > kMostPatches ||
      tower.merge == 0 || tower.patches_per_side() % tower.merge != 0) {
    throw Error("tiles of {} pixels cannot be cut into patches of {} and merged by {}", tower.processor.side,
                tower.patch, tower.merge);
  }
  if (spec.heads == 0 || spec.width % spec.heads != 0) {
    throw Error("a tower of width {} cannot have {} heads", spec.width, spec.heads);
  }
  spec.hidden = hidden;
  spec.kv_heads = spec.heads;
  spec.head_size = spec.width / spec.heads;
  spec.context = tower.patch_count() + (has_class_token ? 1 : 0);
  spec.is_causal = false;
  spec.roles = kLayerBasics;
  for (const Role role : kTowerRoles) spec.roles |= roles_of({bias_of(role)});
  tower.padded_spec(WeightType::F32).validate();
}

}  // namespace

void Tower::adopt(const NamedTensors& named, const TowerNames& names) {
  const auto in_layer = [&](size_t layer, Role role) {
    const auto index = std::ranges::find(kTowerRoles, role) - kTowerRoles.begin();
    return fmt::format("{}{}.{}", names.layers, layer, names.in_layer[index]);
  };
  // Converters have recorded wrong feed-forward widths, so the tensor decides.
  complete_spec(*this, find_tensor(named, in_layer(0, Role::Up) + ".weight").shape.rows, !names.class_token.empty());
  const size_t width = spec.width;

  patches = {take(named, names.patches + ".weight", {width * kChannels * patch, patch}),
             take_bias(named, names.patches, width)};
  patches.weights.shape = {width, kChannels * patch * patch};
  positions = take(named, names.positions + ".weight", {spec.context, width});
  if (!names.class_token.empty()) class_token = take(named, names.class_token, {1, width});
  first_norm = take_norm(named, names.first_norm, width);
  last_norm = take_norm(named, names.last_norm, width);

  tensors.resize(spec.tensor_count());
  for (const TensorId id : spec.tensor_ids()) {
    const std::optional<Role> owner = info(id.role).bias_of;
    tensors[id.index()] =
        take(named, in_layer(id.layer, owner.value_or(id.role)) + (owner ? ".bias" : ".weight"), spec.shape(id.role));
  }

  size_t columns = width * merge * merge;
  for (const std::string& name : names.projector) {
    const size_t rows = find_tensor(named, name + ".weight").shape.rows;
    if (rows == 0 || rows % kBlock != 0) throw Error("{} has {} rows, which is no multiple of {}", name, rows, kBlock);
    projector.push_back({take(named, name + ".weight", {rows, columns}), take_bias(named, name, rows)});
    columns = rows;
  }
}

ModelSpec Tower::padded_spec(WeightType matrix_type) const {
  ModelSpec padded = spec;
  padded.score_divisor = static_cast<float>(spec.head_size);
  padded.head_size = round_up(spec.head_size, kBlock);
  padded.hidden = round_up(spec.hidden, kBlock);
  padded.validate_sizes();
  padded.rope_frequencies.assign(padded.head_size / 2, 0.0F);
  padded.hold_matrices_as(matrix_type);
  return padded;
}

std::array<double, kChannels> per_channel(const std::vector<double>& values, std::string_view setting) {
  if (values.size() != kChannels) throw Error("the setting {} has {} values instead of 3", setting, values.size());
  return {values[0], values[1], values[2]};
}

}  // namespace dllama
