// A model's shape and settings, whatever file they came from.
#pragma once

#include <cstdint>
#include <vector>

#include "common/model/tensors.h"
#include "kernels/functions.h"
#include "kernels/weight_type.h"

namespace dllama {

using Token = uint32_t;

inline constexpr size_t kLargestHead = 512;
inline constexpr size_t kMostExperts = 1024;
inline constexpr size_t kMostActiveExperts = 32;

struct ModelSpec {
  size_t width = 0;
  /// The feed-forward width; in a mixture, that of one expert.
  size_t hidden = 0;
  size_t layers = 0;
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;
  size_t vocabulary = 0;
  /// The longest sequence that the model supports.
  size_t context = 0;
  /// A norm with a bias is a layer norm, and one without an RMS norm.
  float norm_epsilon = 1e-5F;
  RopeLayout rope_layout = RopeLayout::AdjacentPairs;
  /// Radians per position for each pair of a head's channels, with any scaling applied.
  std::vector<float> rope_frequencies;
  /// What rotating multiplies queries and keys by.
  float rope_magnitude = 1;

  /// A layer that has a window sees only that many positions, its own included, and has frequencies of its own.
  size_t window = 0;
  std::vector<bool> windowed_layers;
  std::vector<float> windowed_rope_frequencies;

  /// The chosen experts' weights sum to one.
  size_t experts = 1;
  size_t active_experts = 1;

  Activation activation = Activation::Silu;
  float embedding_scale = 1;
  /// Scores are divided by the root of this; 0 stands for the head size.
  float score_divisor = 0;
  /// Otherwise every row sees all the rows of its segment, as in an image encoder.
  bool is_causal = true;

  RoleSet roles = kLanguageBasics;
  /// The type that each tensor is held in, by TensorId::index().
  std::vector<WeightType> tensor_types;

  [[nodiscard]] size_t heads_per_kv_head() const { return heads / kv_heads; }
  [[nodiscard]] float score_scale() const;
  [[nodiscard]] bool is_windowed(size_t layer) const { return window > 0 && windowed_layers[layer]; }

  [[nodiscard]] bool has(Role role) const { return roles[static_cast<size_t>(role)]; }
  /// One more than the highest TensorId::index().
  [[nodiscard]] size_t tensor_count() const { return kModelRoles + layers * kLayerRoles; }
  /// Those that the model has, with one id for a stack.
  [[nodiscard]] std::vector<TensorId> tensor_ids() const;
  [[nodiscard]] WeightType type(TensorId id) const { return tensor_types[id.index()]; }
  [[nodiscard]] size_t size(Axis axis) const;
  /// Of one matrix of a stack.
  [[nodiscard]] Shape shape(Role role) const { return {size(info(role).rows), size(info(role).columns)}; }
  [[nodiscard]] size_t stack_size(Role role) const {
    return role == Role::Gate || role == Role::Up || role == Role::Down ? experts : 1;
  }

  /// Has every matrix but the embedding held in that type.
  void hold_matrices_as(WeightType type);

  /// Throws Error unless the sizes are within the limits and fit together. Call it before allocating by them.
  void validate_sizes() const;
  /// Checks the rest too.
  void validate() const;
};

}  // namespace dllama
