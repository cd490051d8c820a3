#include "root/files/random_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "common/system/error.h"
#include "common/system/random.h"
#include "root/files/rope.h"

namespace dllama {
namespace {

struct NamedShape {
  std::string_view name;
  size_t width, hidden, layers, heads, kv_heads, vocabulary;
  std::string_view architecture = "llama";
  size_t experts = 1, active_experts = 1;
  /// 0 for the width over the heads.
  size_t head_size = 0;
};

constexpr std::array<NamedShape, 7> kShapes{{
    {"tiny", 512, 1536, 4, 8, 4, 1024},
    {"smollm2-135m", 576, 1536, 30, 9, 3, 49152},
    {"llama-1b", 2048, 8192, 16, 32, 8, 128256},
    {"llama-3b", 3072, 8192, 28, 24, 8, 128256},
    {"llama-8b", 4096, 14336, 32, 32, 8, 128256},
    {"llama-70b", 8192, 28672, 80, 64, 8, 128256},
    {"qwen3-30b-a3b", 2048, 768, 48, 32, 4, 151936, "qwen3moe", 128, 8, 128},
}};

struct BlockQ40 {
  Half scale;
  uint8_t nibbles[kBlock / 2];
};

/// Scaled so that a product keeps about its input's variance.
std::vector<BlockQ40> random_blocks(size_t count, size_t columns) {
  std::vector<BlockQ40> blocks(count);
  const float scale = 1.0F / (4.6F * std::sqrt(static_cast<float>(columns)));
  const std::array scales{to_half(scale), to_half(-scale)};
  for (size_t i = 0; i < count; ++i) {
    const std::array words{derive_key(0, i), derive_key(1, i)};
    blocks[i].scale = scales[derive_key(2, i) % 2];
    std::memcpy(blocks[i].nibbles, words.data(), sizeof words);
  }
  return blocks;
}

Model model_of_shape(std::string_view name) {
  const auto* shape = std::ranges::find_if(kShapes, [&](const auto& known) { return known.name == name; });
  if (shape == kShapes.end()) throw UsageError("there is no shape named '{}'", name);
  Model model{.architecture = &find_architecture(shape->architecture), .rope = {500000}, .worth_caching = false};
  ModelSpec& spec = model.spec = {.width = shape->width,
                                  .hidden = shape->hidden,
                                  .layers = shape->layers,
                                  .heads = shape->heads,
                                  .kv_heads = shape->kv_heads,
                                  .head_size = shape->head_size > 0 ? shape->head_size : shape->width / shape->heads,
                                  .vocabulary = shape->vocabulary,
                                  .context = 131072,
                                  .rope_layout = model.architecture->rope_layout,
                                  .experts = shape->experts,
                                  .active_experts = shape->active_experts};
  model.architecture->apply_to(spec);
  model.rope.apply_to(spec);
  spec.hold_matrices_as(WeightType::Q40);
  spec.tensor_types[TensorId{Role::Embedding}.index()] = WeightType::Q40;
  return model;
}

}  // namespace

std::vector<std::string> shape_names() {
  std::vector<std::string> names;
  names.reserve(kShapes.size());
  for (const NamedShape& shape : kShapes) names.emplace_back(shape.name);
  return names;
}

ModelSpec spec_of_shape(std::string_view name) { return model_of_shape(name).spec; }

Model make_random_model(std::string_view name) {
  Model model = model_of_shape(name);
  const ModelSpec& spec = model.spec;
  constexpr size_t kSpareRows = 64;  // so that the largest matrices differ too
  const auto pool = std::make_shared<std::vector<BlockQ40>>(
      random_blocks((std::max(spec.vocabulary, spec.hidden) + kSpareRows) * spec.width / kBlock, spec.width));
  model.tensors.resize(spec.tensor_count());
  for (const TensorId id : spec.tensor_ids()) {
    const Shape size = spec.shape(id.role);
    for (size_t expert = 0; expert < spec.stack_size(id.role); ++expert) {
      const size_t start = derive_key(3 + expert, id.index()) % (pool->size() - size.rows * size.columns / kBlock + 1);
      StoredTensor tensor{WeightType::Q40, size, std::as_bytes(std::span(*pool).subspan(start)).data(), pool};
      if (id.is_plain())
        tensor =
            StoredTensor::of_values(size, id.role == Role::Router ? tensor.values() : std::vector(size.columns, 1.0F));
      model.tensors[id.index()].push_back(tensor);
    }
  }
  return model;
}

}  // namespace dllama
