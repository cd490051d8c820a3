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

}  // namespace

TensorId TensorId::from_index(size_t index) {
  const size_t layer = index < kModelRoles ? 0 : (index - kModelRoles) / kLayerRoles;
  return {static_cast<Role>(index - layer * kLayerRoles), layer};
}

Shape ModelSpec::shape(Role role) const {
  switch (role) {
    case Role::Embedding:
    case Role::Output:
      return {vocabulary, width};
    case Role::Query:
      return {heads * head_size, width};
    case Role::Key:
    case Role::Value:
      return {kv_heads * head_size, width};
    case Role::AttentionOut:
      return {width, heads * head_size};
    case Role::Gate:
    case Role::Up:
      return {hidden, width};
    case Role::Down:
      return {width, hidden};
    case Role::OutputNorm:
    case Role::AttentionNorm:
    case Role::FeedForwardNorm:
      break;
  }
  return {1, width};
}

void ModelSpec::validate_sizes() const {
  check_size("width", width, 32768, kBlock);
  check_size("feed-forward width", hidden, 262144, kBlock);
  check_size("layer count", layers, 1024);
  check_size("KV head count", kv_heads, 512);
  check_size("head count", heads, 512, kv_heads);
  check_size("head size", head_size, 512, kBlock);
  check_size("vocabulary", vocabulary, size_t{1} << 20U);
  check_size("context", context, size_t{1} << 24U);
}

void ModelSpec::validate() const {
  validate_sizes();
  if (!(norm_epsilon > 0 && norm_epsilon < 1)) throw Error("the model's norm epsilon is {}", norm_epsilon);
  const auto usable = [](float frequency) { return std::isfinite(frequency) && frequency >= 0; };
  if (rope_frequencies.size() != head_size / 2 ||
      !std::all_of(rope_frequencies.begin(), rope_frequencies.end(), usable)) {
    throw Error("the model's RoPE settings give no usable frequencies");
  }
  if (tensor_types.size() != tensor_count()) {
    throw Error("the model lists {} tensors instead of {}", tensor_types.size(), tensor_count());
  }
  for (size_t index = 0; index < tensor_count(); ++index) {
    if (TensorId::from_index(index).is_norm() && tensor_types[index] != WeightType::F32) {
      throw Error("the model's norms must be held as f32");
    }
  }
}

}  // namespace dllama
