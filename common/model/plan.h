// Who holds which part of a model.
#pragma once

#include <vector>

#include "common/model/spec.h"
#include "common/net/partial_sums.h"
#include "common/system/function_ref.h"
#include "kernels/range.h"

namespace dllama {

inline constexpr size_t kMostRanks = 64;

/// One rank's part. Ranges may be unequal between ranks, and all but `layers` may be empty.
struct Shard {
  Range layers;
  /// Query heads. Ranks that share a group of them each hold its KV head.
  Range heads;
  /// Feed-forward rows of every expert, cut at multiples of kBlock.
  Range hidden;
  /// Rows of the output matrix, cut at multiples of kBlock. Only the last stage has any.
  Range vocabulary;
  /// How many of its last layers are on the node's GPU. If any are, so is its part of the output matrix.
  size_t gpu_layers = 0;

  [[nodiscard]] Range kv_heads(const ModelSpec& spec) const;
  /// The parts on either device. One may have no layers.
  [[nodiscard]] Shard on_cpu() const;
  [[nodiscard]] Shard on_gpu() const;
  bool operator==(const Shard&) const = default;
};

/// A chain of stages: each is a run of consecutive ranks that split the same layers. Rank 0 is the root.
struct Plan {
  std::vector<Shard> shards;
  size_t kv_pages = 0;
  ExchangeType exchange_type = ExchangeType::Q80;
  /// Whether a single token's partial sums travel in two parts; see `early_columns`.
  bool sends_early = false;

  /// The ranks of the stage that holds `rank`.
  [[nodiscard]] Range stage_of(size_t rank) const;
  [[nodiscard]] bool has_one_stage() const { return stage_of(0).end == shards.size(); }

  /// Throws Error unless every row of every matrix has an owner, and only one.
  void validate(const ModelSpec& spec) const;
};

/// False for models that need a whole row of the residual before they can do anything with it.
bool can_start_early(const ModelSpec& spec);

/// How many of the residual's columns are sent early to the half-layer that starts with `norm`.
///
/// They cross the network while the sender computes the late columns, and the late ones cross while the receiver
/// multiplies the early ones. This cut makes those two spells of work equally long.
size_t early_columns(const ModelSpec& spec, Role norm);
/// The weights in either spell, for one layer of the whole model.
size_t weights_per_spell(const ModelSpec& spec, Role norm);

/// The part of one tensor that a rank holds.
struct Slice {
  TensorId id;
  WeightType type;
  Range rows;
  Range columns;

  /// Matrices of a stack, from `id.expert` on.
  size_t experts = 1;

  /// As stored and sent. A superblock that is cut goes whole to both sides.
  [[nodiscard]] size_t row_size() const { return stored_bytes(type, columns).size(); }
  [[nodiscard]] size_t bytes() const { return experts * rows.size() * row_size(); }
  /// In a device's memory.
  [[nodiscard]] size_t packed_bytes() const;
  /// The slice cut into runs of whole panels, of a size that is good to send and to repack at once.
  [[nodiscard]] std::vector<Slice> pieces() const;
};

/// All that a shard holds, in a fixed order and without empty slices.
std::vector<Slice> slices_of(const ModelSpec& spec, const Shard& shard);
/// The same slices, far faster: one stands for all layers in which its role has its type.
void count_slices(const ModelSpec& spec, const Shard& shard, FunctionRef<void(const Slice&, size_t count)> visit);
/// In a device's memory.
uint64_t weight_bytes(const ModelSpec& spec, const Shard& shard);

}  // namespace dllama
