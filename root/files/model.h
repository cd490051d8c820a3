// A model as the root holds it: a spec, and tensors that still lie in their files.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/model/plan.h"
#include "common/system/files.h"
#include "common/system/function_ref.h"
#include "kernels/stored_rows.h"

namespace dllama {

struct StoredTensor {
  WeightType type = WeightType::F32;
  Shape shape;
  const std::byte* data = nullptr;
  /// Keeps `data` alive.
  std::shared_ptr<const void> owner;
};

using NamedTensors = std::map<std::string, StoredTensor, std::less<>>;

/// A tensor of one or two dimensions, outermost first, that starts at `offset`. Throws Error if the file ends before
/// it.
StoredTensor locate_tensor(const MappedFile& file, uint64_t offset, std::string_view name, WeightType type,
                           std::span<const uint64_t> dimensions);

struct Model {
  ModelSpec spec;
  /// By TensorId::index().
  std::vector<StoredTensor> tensors;
  /// Whether workers should keep their slices on disk.
  bool worth_caching = true;

  /// Takes the tensors that the spec calls for, as stored. A model without an output matrix uses its embedding.
  /// Throws Error if one is missing, misshapen or left over.
  void adopt(NamedTensors named, FunctionRef<std::string(TensorId)> name_of);

  /// Has all matrices but the embedding converted to `type` as they are read.
  void hold_matrices_as(WeightType type);

  /// The slice's bytes as they lie in the file, whatever type it is to be held in.
  [[nodiscard]] StoredRows stored_rows(const Slice& slice) const;
  /// Writes `slice.bytes()` bytes in the slice's type.
  void copy_rows(const Slice& slice, std::byte* target) const;

  /// As it is stored.
  [[nodiscard]] std::span<const std::byte> embedding_of(Token token) const;
};

}  // namespace dllama
