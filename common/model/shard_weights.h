#pragma once

#include <span>
#include <vector>

#include "common/model/plan.h"
#include "common/system/memory.h"
#include "kernels/cpu/packing.h"

namespace dllama {

struct PackedMatrix {
  WeightType type = WeightType::F32;
  size_t panels = 0;
  size_t columns = 0;
  std::byte* data = nullptr;
  /// The tensor's row that comes first here.
  size_t first_row = 0;

  [[nodiscard]] std::byte* panel(size_t index) const { return data + index * panel_bytes(type, columns); }
};

/// A shard's weights as the CPU kernels read them, in one run of memory and in the order of their use.
class ShardWeights {
 public:
  ShardWeights(const ModelSpec& spec, const Shard& shard);

  /// Stores one of Slice::pieces(). Different pieces may be loaded at the same time.
  void load(const Slice& piece, const StoredRows& rows);

  /// A matrix without panels if the shard has none of that tensor.
  [[nodiscard]] const PackedMatrix& matrix(TensorId id) const { return tensors_[id.index()]; }
  [[nodiscard]] const float* norm(TensorId id) const { return reinterpret_cast<const float*>(matrix(id).data); }

 private:
  Pages memory_;
  std::vector<PackedMatrix> tensors_;
};

}  // namespace dllama
