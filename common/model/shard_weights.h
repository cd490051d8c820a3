#pragma once

#include <array>
#include <vector>

#include "common/model/plan.h"
#include "common/system/memory.h"
#include "kernels/cpu/packing.h"

namespace dllama {

/// Some columns of a matrix, for all its panels.
struct PackedColumns {
  Range columns;
  std::byte* data = nullptr;
  size_t panel_size = 0;

  [[nodiscard]] std::byte* panel(size_t index) const { return data + index * panel_size; }
};

/// A matrix's early columns lie apart from its late ones, so that each can be streamed alone. Most have no early ones.
enum Part : uint8_t { kEarly, kLate };

struct PackedMatrix {
  WeightType type = WeightType::F32;
  size_t panels = 0;
  /// The tensor's row that comes first here.
  size_t first_row = 0;
  std::array<PackedColumns, 2> parts;
};

/// A shard's weights as the CPU kernels read them, in one run of memory and in the order of their use.
class ShardWeights {
 public:
  ShardWeights(const ModelSpec& spec, const Shard& shard, bool with_early_columns);

  /// Stores one of Slice::pieces(). Different pieces may be loaded at the same time.
  void load(const Slice& piece, const StoredRows& rows);

  /// A matrix without panels if the shard has none of that tensor.
  [[nodiscard]] const PackedMatrix& matrix(TensorId id) const { return tensors_[id.index()]; }
  [[nodiscard]] const float* norm(TensorId id) const {
    return reinterpret_cast<const float*>(matrix(id).parts[kLate].data);
  }

 private:
  Pages memory_;
  std::vector<PackedMatrix> tensors_;
};

}  // namespace dllama
