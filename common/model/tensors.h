// The tensors that a model can have. Architectures differ mostly in which of them they do have.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>

namespace dllama {

/// In the order of their use.
enum class Role : uint8_t {
  // Once in a model.
  Embedding,
  OutputNorm,
  Output,
  // Once in each layer.
  AttentionNorm,
  AttentionNormBias,
  Query,
  Key,
  Value,
  QueryBias,
  KeyBias,
  ValueBias,
  QueryNorm,
  KeyNorm,
  AttentionOut,
  AttentionOutBias,
  AttentionPostNorm,
  FeedForwardNorm,
  FeedForwardNormBias,
  Router,
  Gate,
  Up,
  UpBias,
  Down,
  DownBias,
  FeedForwardPostNorm,
};

inline constexpr size_t kModelRoles = 3;
inline constexpr size_t kRoles = static_cast<size_t>(Role::FeedForwardPostNorm) + 1;
inline constexpr size_t kLayerRoles = kRoles - kModelRoles;

using RoleSet = std::bitset<kRoles>;

constexpr RoleSet roles_of(std::initializer_list<Role> roles) {
  uint64_t bits = 0;
  for (const Role role : roles) bits |= uint64_t{1} << static_cast<size_t>(role);
  return bits;
}

/// What every layer has, and what a language model has besides.
inline constexpr RoleSet kLayerBasics = roles_of({Role::AttentionNorm, Role::Query, Role::Key, Role::Value,
                                                  Role::AttentionOut, Role::FeedForwardNorm, Role::Up, Role::Down});
inline const RoleSet kLanguageBasics =
    kLayerBasics | roles_of({Role::Embedding, Role::OutputNorm, Role::Output, Role::Gate});

/// What a tensor's rows or columns count.
enum class Axis : uint8_t { One, Width, Vocabulary, Queries, Keys, HeadSize, Hidden, Experts };

struct RoleInfo {
  Axis rows;
  Axis columns;
  /// For a bias, the tensor to whose result it is added.
  std::optional<Role> bias_of;
};

/// Indexed by Role.
inline constexpr std::array<RoleInfo, kRoles> kRoleInfos{{
    {Axis::Vocabulary, Axis::Width},
    {Axis::One, Axis::Width},
    {Axis::Vocabulary, Axis::Width},
    {Axis::One, Axis::Width},
    {Axis::One, Axis::Width, Role::AttentionNorm},
    {Axis::Queries, Axis::Width},
    {Axis::Keys, Axis::Width},
    {Axis::Keys, Axis::Width},
    {Axis::One, Axis::Queries, Role::Query},
    {Axis::One, Axis::Keys, Role::Key},
    {Axis::One, Axis::Keys, Role::Value},
    {Axis::One, Axis::HeadSize},
    {Axis::One, Axis::HeadSize},
    {Axis::Width, Axis::Queries},
    {Axis::One, Axis::Width, Role::AttentionOut},
    {Axis::One, Axis::Width},
    {Axis::One, Axis::Width},
    {Axis::One, Axis::Width, Role::FeedForwardNorm},
    {Axis::Experts, Axis::Width},
    {Axis::Hidden, Axis::Width},
    {Axis::Hidden, Axis::Width},
    {Axis::One, Axis::Hidden, Role::Up},
    {Axis::Width, Axis::Hidden},
    {Axis::One, Axis::Width, Role::Down},
    {Axis::One, Axis::Width},
}};

constexpr const RoleInfo& info(Role role) { return kRoleInfos[static_cast<size_t>(role)]; }

struct TensorId {
  Role role;
  size_t layer = 0;
  /// In a mixture, the feed-forward matrices are stacks of one for each expert.
  size_t expert = 0;

  /// Counts up to ModelSpec::tensor_count(), and is the same for a whole stack.
  [[nodiscard]] size_t index() const { return static_cast<size_t>(role) + layer * kLayerRoles; }
  /// Norms, biases and routers are held as plain rows of F32; the rest are packed.
  [[nodiscard]] bool is_plain() const { return info(role).rows == Axis::One || role == Role::Router; }
  /// Whether it is multiplied by the quantised kernels if its type says so.
  [[nodiscard]] bool is_matrix() const { return !is_plain() && role != Role::Embedding; }
  /// For the last matrix of either half of a layer: the norm that its result may pass through.
  [[nodiscard]] TensorId post_norm() const {
    return {role == Role::Down ? Role::FeedForwardPostNorm : Role::AttentionPostNorm, layer};
  }
};

/// Outputs by inputs. A norm or a bias is one row.
struct Shape {
  size_t rows = 0;
  size_t columns = 0;

  bool operator==(const Shape&) const = default;
};

}  // namespace dllama
