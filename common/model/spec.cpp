#include "common/model/spec.h"

#include <algorithm>
#include <cmath>

#include "common/system/error.h"

namespace dllama {
namespace {

void check_size(const char* name, size_t value, size_t limit, size_t multiple = 1) {
  if (value == 0 || value > limit) throw Error("the model's {} is {}; it must be from 1 to {}", name, value, limit);
  if (value % multiple != 0) throw Error("the model's {} is {}; it must be a multiple of {}", name, value, multiple);
}

void check_frequencies(const std::vector<float>& frequencies, size_t head_size) {
  const auto usable = [](float frequency) { return std::isfinite(frequency) && frequency >= 0; };
  if (frequencies.size() != head_size / 2 || !std::ranges::all_of(frequencies, usable)) {
    throw Error("the model's RoPE settings give no usable frequencies");
  }
}

void check_factor(const char* name, float value, float limit) {
  if (!(value > 0 && value < limit)) throw Error("the model's {} is {}", name, value);
}

}  // namespace

float ModelSpec::score_scale() const {
  return 1.0F / std::sqrt(score_divisor != 0 ? score_divisor : static_cast<float>(head_size));
}

std::vector<TensorId> ModelSpec::tensor_ids() const {
  std::vector<TensorId> ids;
  for (size_t index = 0; index < tensor_count(); ++index) {
    const size_t layer = index < kModelRoles ? 0 : (index - kModelRoles) / kLayerRoles;
    if (const auto role = static_cast<Role>(index - layer * kLayerRoles); has(role)) ids.push_back({role, layer});
  }
  return ids;
}

size_t ModelSpec::size(Axis axis) const {
  return std::array{size_t{1}, width, vocabulary, heads * head_size, kv_heads * head_size, head_size, hidden, experts}
      [static_cast<size_t>(axis)];
}

void ModelSpec::hold_matrices_as(WeightType type) {
  tensor_types.resize(tensor_count());
  for (const TensorId id : tensor_ids()) {
    if (id.is_matrix()) tensor_types[id.index()] = type;
  }
}

void ModelSpec::validate_sizes() const {
  check_size("width", width, 32768, kBlock);
  check_size("feed-forward width", hidden, 262144, kBlock);
  check_size("layer count", layers, 1024);
  check_size("KV head count", kv_heads, 512);
  check_size("head count", heads, 512, kv_heads);
  check_size("head size", head_size, kLargestHead, kBlock);
  if (has(Role::Output)) check_size("vocabulary", vocabulary, size_t{1} << 20U);
  check_size("context", context, size_t{1} << 24U);
  check_size("expert count", experts, kMostExperts);
  check_size("count of active experts", active_experts, std::min(experts, kMostActiveExperts));
}

void ModelSpec::validate() const {
  validate_sizes();
  const RoleSet& basics = is_causal ? kLanguageBasics : kLayerBasics;
  if ((roles & basics) != basics || has(Role::Router) != (experts > 1) ||
      (experts > 1 && (has(Role::UpBias) || has(Role::DownBias)))) {
    throw Error("the model's tensors do not make up a layer");
  }
  check_factor("norm epsilon", norm_epsilon, 1);
  check_factor("RoPE magnitude", rope_magnitude, 1e3);
  check_factor("embedding scale", embedding_scale, 1e6);
  check_factor("attention scale", score_scale(), 1e3);
  check_frequencies(rope_frequencies, head_size);
  if (window > 0) {
    check_frequencies(windowed_rope_frequencies, head_size);
    if (windowed_layers.size() != layers)
      throw Error("the model gives the kind of {} layers instead of {}", windowed_layers.size(), layers);
  }
  if (tensor_types.size() != tensor_count()) {
    throw Error("the model lists {} tensors instead of {}", tensor_types.size(), tensor_count());
  }
  for (const TensorId id : tensor_ids()) {
    if (id.is_plain() && type(id) != WeightType::F32) throw Error("the model's norms must be held as f32");
    if (shape(id.role).columns % info(type(id)).unit_columns != 0) {
      throw Error("rows of {} values cannot be held as {}", shape(id.role).columns, info(type(id)).name);
    }
  }
}

}  // namespace dllama
