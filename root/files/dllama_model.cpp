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
  kActiveExperts,
  kVocabulary,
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
  kExpertHidden,
};

constexpr int32_t kLlama = 0xABCD00;
/// By the file's own numbering.
constexpr std::array kMatrixTypes{WeightType::F32, WeightType::F16, WeightType::Q40, WeightType::Q80};

const Architecture& read_architecture(const KeyedHeader& header) {
  const bool current = header.has(kWeightType);
  const int32_t id = header.get(kArchitecture);
  if (id == kLlama) return find_architecture("llama");
  if (id == kLlama + 1) return find_architecture(current ? "qwen3" : "Grok-1");
  if (id == kLlama + 2) return find_architecture(current ? "qwen3moe" : "Mixtral of May 2024");
  return find_architecture(std::to_string(id));
}

ModelSpec read_spec(const KeyedHeader& header, const Architecture& architecture) {
  ModelSpec spec{.width = header.size(kWidth),
                 .hidden = header.size(kHidden),
                 .layers = header.size(kLayers),
                 .heads = header.size(kHeads),
                 .kv_heads = header.size(kKvHeads),
                 .head_size = header.size(kHeadSize),
                 .vocabulary = header.size(kVocabulary),
                 .context = header.size(kContext)};
  if (spec.head_size == 0 && spec.heads > 0) spec.head_size = spec.width / spec.heads;
  if (header.get(kExperts) != 0) {
    spec.experts = header.size(kExperts);
    spec.active_experts = header.size(kActiveExperts);
    spec.hidden = header.size(kExpertHidden);
  }
  spec.validate_sizes();
  architecture.apply_to(spec);

  const int32_t epsilon = header.get(kNormEpsilon, 5);
  if (epsilon != 5 && epsilon != 6) throw Error("the norm epsilon code {} is not supported", epsilon);
  spec.norm_epsilon = epsilon == 5 ? 1e-5F : 1e-6F;
  if (header.size(kRopeType) > 2) throw Error("the RoPE type {} is not supported", header.get(kRopeType));
  spec.rope_layout = header.get(kRopeType) == 1 ? RopeLayout::Halves : architecture.rope_layout;
  return spec;
}

RopeSettings read_rope(const KeyedHeader& header) {
  const auto number = [&](Key key, int32_t fallback = 0) -> double { return header.get(key, fallback); };
  if (number(kScalingFactor, 1) == 1) return {number(kRopeTheta, 10000)};
  return {number(kRopeTheta, 10000), RopeSettings::Scaling::Llama3, number(kScalingFactor),
          number(kOriginalContext),  number(kLowFrequencyFactor),   number(kHighFrequencyFactor)};
}

void for_each_in_file(const ModelSpec& spec, FunctionRef<void(TensorId)> visit) {
  const auto visit_all = [&](std::initializer_list<Role> roles, size_t layer = 0, size_t expert = 0) {
    for (const Role role : roles) {
      if (spec.has(role)) visit({role, layer, expert});
    }
  };
  visit_all({Role::Embedding});
  for (size_t layer = 0; layer < spec.layers; ++layer) {
    visit_all({Role::Query, Role::Key, Role::Value, Role::AttentionOut, Role::Router}, layer);
    for (size_t expert = 0; expert < spec.experts; ++expert)
      visit_all({Role::Gate, Role::Down, Role::Up}, layer, expert);
    visit_all({Role::QueryNorm, Role::KeyNorm, Role::AttentionNorm, Role::FeedForwardNorm}, layer);
  }
  visit_all({Role::OutputNorm, Role::Output});
}

WeightType stored_type(TensorId id, WeightType matrix_type) { return id.is_matrix() ? matrix_type : WeightType::F32; }

uint64_t bytes_in_file(const ModelSpec& spec, TensorId id, WeightType matrix_type) {
  return spec.shape(id.role).rows * row_bytes(stored_type(id, matrix_type), spec.shape(id.role).columns);
}

/// The size tells the type of a file whose header does not, and shows any file to be whole.
WeightType find_matrix_type(const KeyedHeader& header, const ModelSpec& spec, uint64_t tensor_bytes) {
  const auto bytes_with = [&](WeightType type) {
    uint64_t bytes = 0;
    for (const TensorId id : spec.tensor_ids()) bytes += spec.stack_size(id.role) * bytes_in_file(spec, id, type);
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
  const KeyedHeader header(reader, kExpertHidden);
  const Architecture& architecture = read_architecture(header);
  Model model{read_spec(header, architecture), {}, &architecture, read_rope(header)};
  model.has_tokenizer = false;
  const WeightType matrix_type = find_matrix_type(header, model.spec, reader.left());
  const auto name_of = [](TensorId id) { return fmt::format("{}.{}", id.index(), id.expert); };
  const auto owner = std::make_shared<MappedFile>(file);
  NamedTensors tensors;
  for_each_in_file(model.spec, [&](TensorId id) {
    tensors[name_of(id)] = {stored_type(id, matrix_type), model.spec.shape(id.role),
                            reader.take(bytes_in_file(model.spec, id, matrix_type)).data(), owner};
  });
  model.adopt(std::move(tensors), name_of);
  return model;
}

}  // namespace dllama
