#include <array>

#include "root/files/dllama_files.h"
#include "root/files/rope.h"

namespace dllama {
namespace {

enum Key : int32_t {
  kArchitecture = 1,
  kWidth,
  kHidden,
  kLayers,
  kHeads,
  kKvHeads,
  kExperts,
  kVocabulary = 9,
  kContext,
  kRopeTheta = 12,
  kWeightType,
  kScalingFactor,
  kLowFrequencyFactor,
  kHighFrequencyFactor,
  kOriginalContext,
  kRopeType,
  kHeadSize,
  kNormEpsilon,
  kLastKey,
};

constexpr int32_t kLlama = 0xABCD00;
/// By the file's own numbering.
constexpr std::array kMatrixTypes{WeightType::F32, WeightType::F16, WeightType::Q40, WeightType::Q80};

ModelSpec read_spec(const KeyedHeader& header) {
  if (const int32_t id = header.get(kArchitecture); id != kLlama) {
    const bool current = header.has(kWeightType);
    throw Error("the architecture '{}' is not supported", id == kLlama + 1   ? (current ? "Qwen3" : "Grok-1")
                                                          : id == kLlama + 2 ? (current ? "Qwen3 MoE" : "Mixtral")
                                                                             : std::to_string(id));
  }
  if (header.get(kExperts) != 0) throw Error("a mixture of experts is not supported");
  ModelSpec spec{.width = header.size(kWidth),
                 .hidden = header.size(kHidden),
                 .layers = header.size(kLayers),
                 .heads = header.size(kHeads),
                 .kv_heads = header.size(kKvHeads),
                 .head_size = header.size(kHeadSize),
                 .vocabulary = header.size(kVocabulary),
                 .context = header.size(kContext)};
  if (spec.head_size == 0 && spec.heads > 0) spec.head_size = spec.width / spec.heads;
  spec.validate_sizes();

  const int32_t epsilon = header.get(kNormEpsilon, 5);
  if (epsilon != 5 && epsilon != 6) throw Error("the norm epsilon code {} is not supported", epsilon);
  spec.norm_epsilon = epsilon == 5 ? 1e-5F : 1e-6F;
  if (header.size(kRopeType) > 2) throw Error("the RoPE type {} is not supported", header.get(kRopeType));
  spec.rope_layout = header.get(kRopeType) == 1 ? RopeLayout::Halves : RopeLayout::AdjacentPairs;
  spec.rope_frequencies = rope_frequencies(spec.head_size, header.get(kRopeTheta, 10000));
  if (header.get(kScalingFactor, 1) != 1) {
    const auto number = [&](Key key) -> double { return header.get(key); };
    apply_llama3_scaling(spec.rope_frequencies, {number(kScalingFactor), number(kLowFrequencyFactor),
                                                 number(kHighFrequencyFactor), number(kOriginalContext)});
  }
  return spec;
}

std::vector<TensorId> file_order(const ModelSpec& spec) {
  std::vector<TensorId> order{{Role::Embedding}};
  for (size_t layer = 0; layer < spec.layers; ++layer) {
    for (const Role role : {Role::Query, Role::Key, Role::Value, Role::AttentionOut, Role::Gate, Role::Down, Role::Up,
                            Role::AttentionNorm, Role::FeedForwardNorm}) {
      order.push_back({role, layer});
    }
  }
  order.insert(order.end(), {{Role::OutputNorm}, {Role::Output}});
  return order;
}

WeightType stored_type(TensorId id, WeightType matrix_type) {
  return id.is_norm() || id.role == Role::Embedding ? WeightType::F32 : matrix_type;
}

uint64_t stored_bytes(const ModelSpec& spec, TensorId id, WeightType matrix_type) {
  return spec.shape(id.role).rows * row_bytes(stored_type(id, matrix_type), spec.shape(id.role).columns);
}

/// The size tells the type of a file whose header does not, and shows any file to be whole.
WeightType find_matrix_type(const KeyedHeader& header, const ModelSpec& spec, uint64_t tensor_bytes) {
  const auto bytes_with = [&](WeightType type) {
    uint64_t bytes = 0;
    for (const TensorId id : file_order(spec)) bytes += stored_bytes(spec, id, type);
    return bytes;
  };
  if (header.has(kWeightType)) {
    if (header.size(kWeightType) >= kMatrixTypes.size()) {
      throw Error("the weight type {} is not supported", header.get(kWeightType));
    }
    const WeightType type = kMatrixTypes[header.size(kWeightType)];
    if (bytes_with(type) == tensor_bytes) return type;
    throw Error("the file is cut short or damaged: it has {} bytes of weights instead of {}", tensor_bytes,
                bytes_with(type));
  }
  for (const WeightType type : kMatrixTypes) {
    if (bytes_with(type) == tensor_bytes) return type;
  }
  throw Error("the file is cut short or damaged: its {} bytes of weights fit no weight type", tensor_bytes);
}

}  // namespace

Model read_dllama_model(const MappedFile& file) {
  ByteReader reader(file.bytes());
  reader.read<uint32_t>();
  const KeyedHeader header(reader, kLastKey);
  Model model{read_spec(header)};
  const WeightType matrix_type = find_matrix_type(header, model.spec, reader.left());
  const auto name_of = [](TensorId id) { return std::to_string(id.index()); };
  const auto owner = std::make_shared<MappedFile>(file);
  NamedTensors tensors;
  for (const TensorId id : file_order(model.spec)) {
    tensors[name_of(id)] = {stored_type(id, matrix_type), model.spec.shape(id.role),
                            reader.take(stored_bytes(model.spec, id, matrix_type)).data(), owner};
  }
  model.adopt(std::move(tensors), name_of);
  return model;
}

}  // namespace dllama
