#pragma once

#include <array>
#include <vector>

#include "common/model/plan.h"
#include "kernels/packing.h"

namespace dllama {

/// Some columns of a matrix, for all its panels.
struct PackedColumns {
  /// Counted in the whole tensor.
  Range columns;
  std::byte* data = nullptr;
  size_t panel_size = 0;

  [[nodiscard]] std::byte* panel(size_t index) const { return data + index * panel_size; }
};

/// A matrix's early columns lie apart from its late ones, so that each can be streamed alone. Most have no early ones.
enum Part : uint8_t { kEarly, kLate };

struct PackedMatrix {
  WeightType type = WeightType::F32;
  /// Of one matrix. Those of a stack follow each other.
  size_t panels = 0;
  /// The tensor's row that comes first here.
  size_t first_row = 0;
  std::array<PackedColumns, 2> parts;
  const float* bias = nullptr;
};

/// Where a shard's weights lie in one run of a device's memory, in the order of their use.
class ShardWeights {
 public:
  /// `size` says how much memory it takes.
  ShardWeights(const ModelSpec& spec, const Shard& shard, bool with_early_columns, std::byte* memory);
  static size_t size(const ModelSpec& spec, const Shard& shard, bool with_early_columns);

  /// A matrix without panels if the shard has none of that tensor.
  [[nodiscard]] const PackedMatrix& matrix(TensorId id) const { return tensors_[id.index()]; }
  /// A plain tensor's values, or null.
  [[nodiscard]] const float* values(TensorId id) const {
    return reinterpret_cast<const float*>(matrix(id).parts[kLate].data);
  }

  /// Where that part of one of Slice::pieces() goes.
  [[nodiscard]] std::byte* place_of(const Slice& piece, Part part) const;

 private:
  std::vector<PackedMatrix> tensors_;
};

/// Writes some columns of a piece in the form that devices hold.
void pack_piece(const Slice& piece, const StoredRows& rows, Range columns, Interleave interleave, std::byte* target);

}  // namespace dllama
