// A model's shape and settings, whatever file they came from.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/kernel_set.h"
#include "kernels/weight_type.h"

namespace dllama {

using Token = uint32_t;

enum class Role : uint8_t {
  // Once in a model.
  Embedding,
  OutputNorm,
  Output,
  // Once in each layer.
  AttentionNorm,
  Query,
  Key,
  Value,
  AttentionOut,
  FeedForwardNorm,
  Gate,
  Up,
  Down,
};

inline constexpr size_t kModelRoles = 3;
inline constexpr size_t kLayerRoles = 9;

struct TensorId {
  Role role;
  size_t layer = 0;

  /// Tensors are numbered from 0 to ModelSpec::tensor_count().
  static TensorId from_index(size_t index);
  [[nodiscard]] size_t index() const { return static_cast<size_t>(role) + layer * kLayerRoles; }
  [[nodiscard]] bool is_norm() const {
    return role == Role::OutputNorm || role == Role::AttentionNorm || role == Role::FeedForwardNorm;
  }
};

/// Outputs by inputs. A norm is one row.
struct Shape {
  size_t rows = 0;
  size_t columns = 0;

  bool operator==(const Shape&) const = default;
};

struct ModelSpec {
  size_t width = 0;
  /// The feed-forward width.
  size_t hidden = 0;
  size_t layers = 0;
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;
  size_t vocabulary = 0;
  /// The longest sequence that the model supports.
  size_t context = 0;
  float norm_epsilon = 1e-5F;
  RopeLayout rope_layout = RopeLayout::AdjacentPairs;
  /// Radians per position for each pair of a head's channels, with any scaling applied.
  std::vector<float> rope_frequencies;
  /// The type that each tensor is held in, by TensorId::index().
  std::vector<WeightType> tensor_types;

  [[nodiscard]] size_t heads_per_kv_head() const { return heads / kv_heads; }
  [[nodiscard]] size_t tensor_count() const { return kModelRoles + layers * kLayerRoles; }
  [[nodiscard]] WeightType type(TensorId id) const { return tensor_types[id.index()]; }
  [[nodiscard]] Shape shape(Role role) const;

  /// Throws Error unless the sizes are within the limits and fit together. Call it before allocating by them.
  void validate_sizes() const;
  /// Checks the rest too.
  void validate() const;
};

}  // namespace dllama
