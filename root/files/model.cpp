#include "root/files/model.h"

#include "common/system/error.h"

namespace dllama {

std::vector<float> StoredTensor::values() const {
  std::vector<float> result(shape.rows * shape.columns);
  decode_row(type, data, result);
  return result;
}

StoredTensor StoredTensor::of_values(Shape shape, std::vector<float> values) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  return {WeightType::F32, shape, std::as_bytes(std::span(*owner)).data(), owner};
}

StoredTensor locate_tensor(const MappedFile& file, uint64_t offset, std::string_view name, WeightType type,
                           std::span<const uint64_t> dimensions) {
  constexpr uint64_t kLargestDimension = uint64_t{1} << 28U;
  Shape shape{1, 1};
  for (const uint64_t dimension : dimensions) {
    shape = {shape.rows * shape.columns, dimension};
    if (shape.rows > kLargestDimension || shape.columns > kLargestDimension)
      throw Error("the tensor {} is impossibly large", name);
  }
  if (shape.columns % info(type).unit_columns != 0) {
    throw Error("the tensor {} has rows of {} values, which {} cannot hold", name, shape.columns, info(type).name);
  }
  const size_t size = file.bytes().size();
  if (offset > size || shape.rows * row_bytes(type, shape.columns) > size - offset) {
    throw Error("the file is cut short: it ends after {} bytes, before the end of {}", size, name);
  }
  return {type,
          shape,
          file.bytes().data() + offset,
          std::make_shared<MappedFile>(file),
          {dimensions.begin(), dimensions.end()}};
}

void Model::adopt(NamedTensors named, FunctionRef<std::string(TensorId)> name_of) {
  spec.validate_sizes();
  tensors.resize(spec.tensor_count());
  spec.tensor_types.resize(spec.tensor_count());
  for (TensorId id : spec.tensor_ids()) {
    std::vector<StoredTensor>& stack = tensors[id.index()];
    for (; id.expert < spec.stack_size(id.role); ++id.expert) {
      const std::string name = name_of(id);
      const auto entry = named.extract(name);
      if (!entry && id.role != Role::Output) throw Error("the tensor {} is missing", name);
      const StoredTensor& found = stack.emplace_back(entry ? entry.mapped() : tensor({Role::Embedding}));
      if (const Shape shape = spec.shape(id.role); found.shape != shape) {
        throw Error("the tensor {} is {} x {}, but the model's settings make it {} x {}", name, found.shape.rows,
                    found.shape.columns, shape.rows, shape.columns);
      }
      if (found.type != stack[0].type) throw Error("the tensor {} has another type than the first expert's", name);
    }
    spec.tensor_types[id.index()] = id.is_plain() ? WeightType::F32 : stack[0].type;
  }
  if (!named.empty()) throw Error("the tensor {} is not supported", named.begin()->first);
  rope.apply_to(spec);
  spec.validate();
}

StoredRows Model::stored_rows(const Slice& slice) const {
  const StoredTensor& stored = tensor(slice.id);
  return {stored.data + slice.rows.begin * stored.stride() + stored_bytes(stored.type, slice.columns).begin,
          stored.stride(), slice.rows.size()};
}

void Model::copy_rows(const Slice& slice, std::byte* target) const {
  const StoredRows rows = stored_rows(slice);
  for (size_t row = 0; row < rows.count; ++row) {
    convert_row(tensor(slice.id).type, rows.data + row * rows.stride, slice.type, target + row * slice.row_size(),
                slice.columns);
  }
}

std::span<const std::byte> Model::embedding_of(Token token) const {
  if (token >= spec.vocabulary) throw Error("the model has no token {}", token);
  const StoredTensor& table = tensor({Role::Embedding});
  return {table.data + token * table.stride(), table.stride()};
}

}  // namespace dllama
