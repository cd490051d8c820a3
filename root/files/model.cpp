#include "root/files/model.h"

#include "common/system/error.h"

namespace dllama {

StoredTensor locate_tensor(const MappedFile& file, uint64_t offset, std::string_view name, WeightType type,
                           std::span<const uint64_t> dimensions) {
  constexpr uint64_t kLargestDimension = uint64_t{1} << 24U;
  if (dimensions.empty() || dimensions.size() > 2) {
    throw Error("the tensor {} has {} dimensions, which is not supported", name, dimensions.size());
  }
  const Shape shape{dimensions.size() == 2 ? dimensions[0] : 1, dimensions.back()};
  if (shape.rows > kLargestDimension || shape.columns > kLargestDimension ||
      (info(type).quantized && shape.columns % kBlock != 0)) {
    throw Error("the tensor {} has the impossible shape {} x {}", name, shape.rows, shape.columns);
  }
  const size_t size = file.bytes().size();
  if (offset > size || shape.rows * row_bytes(type, shape.columns) > size - offset) {
    throw Error("the file is cut short: it ends after {} bytes, before the end of {}", size, name);
  }
  return {type, shape, file.bytes().data() + offset, std::make_shared<MappedFile>(file)};
}

void Model::adopt(NamedTensors named, FunctionRef<std::string(TensorId)> name_of) {
  spec.validate_sizes();
  for (size_t index = 0; index < spec.tensor_count(); ++index) {
    const TensorId id = TensorId::from_index(index);
    const std::string name = name_of(id);
    const auto entry = named.extract(name);
    if (!entry && id.role != Role::Output) throw Error("the tensor {} is missing", name);
    const StoredTensor tensor = entry ? entry.mapped() : tensors[TensorId{Role::Embedding}.index()];
    if (const Shape shape = spec.shape(id.role); tensor.shape != shape) {
      throw Error("the tensor {} is {} x {}, but the model's settings make it {} x {}", name, tensor.shape.rows,
                  tensor.shape.columns, shape.rows, shape.columns);
    }
    tensors.push_back(tensor);
    spec.tensor_types.push_back(id.is_norm() ? WeightType::F32 : tensor.type);
  }
  if (!named.empty()) throw Error("the tensor {} is not supported", named.begin()->first);
  spec.validate();
}

void Model::hold_matrices_as(WeightType type) {
  for (size_t index = 0; index < spec.tensor_count(); ++index) {
    const TensorId id = TensorId::from_index(index);
    if (!id.is_norm() && id.role != Role::Embedding) spec.tensor_types[index] = type;
  }
}

StoredRows Model::stored_rows(const Slice& slice) const {
  const StoredTensor& tensor = tensors[slice.id.index()];
  const size_t stride = row_bytes(tensor.type, tensor.shape.columns);
  return {tensor.data + slice.rows.begin * stride + row_bytes(tensor.type, slice.columns.begin), stride,
          slice.rows.size()};
}

void Model::copy_rows(const Slice& slice, std::byte* target) const {
  const StoredRows rows = stored_rows(slice);
  for (size_t row = 0; row < rows.count; ++row) {
    convert_row(tensors[slice.id.index()].type, rows.data + row * rows.stride, slice.type,
                target + row * slice.row_size(), slice.columns.size());
  }
}

std::span<const std::byte> Model::embedding_of(Token token) const {
  if (token >= spec.vocabulary) throw Error("the model has no token {}", token);
  const StoredTensor& table = tensors[TensorId{Role::Embedding}.index()];
  const size_t size = row_bytes(table.type, spec.width);
  return {table.data + token * size, size};
}

}  // namespace dllama
