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
#include "root/files/architectures.h"
#include "root/files/rope.h"

namespace dllama {

struct StoredTensor {
  WeightType type = WeightType::F32;
  /// All dimensions but the last count as rows.
  Shape shape;
  const std::byte* data = nullptr;
  /// Keeps `data` alive.
  std::shared_ptr<const void> owner;
  /// As the file gives them, outermost first.
  std::vector<uint64_t> dimensions;

  [[nodiscard]] size_t stride() const { return row_bytes(type, shape.columns); }
  [[nodiscard]] std::vector<float> values() const;
  /// An F32 tensor that holds the values itself.
  static StoredTensor of_values(Shape shape, std::vector<float> values);
};

using NamedTensors = std::map<std::string, StoredTensor, std::less<>>;

/// The tensor that starts at `offset`. Throws Error if the file ends before it does.
StoredTensor locate_tensor(const MappedFile& file, uint64_t offset, std::string_view name, WeightType type,
                           std::span<const uint64_t> dimensions);

struct Model {
  ModelSpec spec;
  /// By TensorId::index(), then by expert.
  std::vector<std::vector<StoredTensor>> tensors;
  /// What the spec was made from, for writing it out again.
  const Architecture* architecture = &find_architecture("llama");
  RopeSettings rope;
  /// Whether workers should keep their slices on disk.
  bool worth_caching = true;
  /// Whether its files hold one.
  bool has_tokenizer = true;

  /// Takes the tensors that the spec calls for, as stored. A model without an output matrix uses its embedding.
  /// Throws Error if one is missing, misshapen or left over.
  void adopt(NamedTensors named, FunctionRef<std::string(TensorId)> name_of);

  [[nodiscard]] const StoredTensor& tensor(TensorId id) const { return tensors[id.index()][id.expert]; }
  [[nodiscard]] bool has_tied_output() const { return tensor({Role::Output}).data == tensor({Role::Embedding}).data; }

  /// The bytes of a slice of one matrix as they lie in the file, whatever type it is to be held in.
  [[nodiscard]] StoredRows stored_rows(const Slice& slice) const;
  /// Writes `slice.bytes()` bytes in the slice's type.
  void copy_rows(const Slice& slice, std::byte* target) const;

  /// As it is stored.
  [[nodiscard]] std::span<const std::byte> embedding_of(Token token) const;
};

}  // namespace dllama
