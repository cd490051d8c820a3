#include "root/files/byte_reader.h"
#include "root/files/huggingface.h"
#include "root/files/json_file.h"

namespace dllama {
namespace {

WeightType weight_type(const std::string& dtype, const std::string& tensor) {
  if (dtype == "F32") return WeightType::F32;
  if (dtype == "F16") return WeightType::F16;
  if (dtype == "BF16") return WeightType::BF16;
  throw Error("the tensor {} has type {}; the supported types are F32, F16 and BF16", tensor, dtype);
}

}  // namespace

NamedTensors read_safetensors(const MappedFile& file) {
  ByteReader reader(file.bytes());
  const Json header = parse_json_object(reader.text(reader.read<uint64_t>()), "its header");
  NamedTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
    const StoredTensor tensor = locate_tensor(file, reader.offset() + std::min<uint64_t>(begin, reader.left()), name,
                                              weight_type(setting<std::string>(entry, "dtype"), name),
                                              entry.at("shape").get<std::vector<uint64_t>>());
    if (end - begin != tensor.shape.rows * row_bytes(tensor.type, tensor.shape.columns)) {
      throw Error("the file is damaged: the size of {} does not fit its shape", name);
    }
    tensors.emplace(name, tensor);
  }
  return tensors;
}

}  // namespace dllama
