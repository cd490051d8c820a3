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
};

constexpr std::array<NamedShape, 6> kShapes{{
    {"tiny", 512, 1536, 4, 8, 4, 1024},
    {"smollm2-135m", 576, 1536, 30, 9, 3, 49152},
    {"llama-1b", 2048, 8192, 16, 32, 8, 128256},
    {"llama-3b", 3072, 8192, 28, 24, 8, 128256},
    {"llama-8b", 4096, 14336, 32, 32, 8, 128256},
    {"llama-70b", 8192, 28672, 80, 64, 8, 128256},
}};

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

}  // namespace

std::vector<std::string> shape_names() {
  std::vector<std::string> names;
  names.reserve(kShapes.size());
  for (const NamedShape& shape : kShapes) names.emplace_back(shape.name);
  return names;
}

ModelSpec spec_of_shape(std::string_view name) {
  const auto* shape =
      std::find_if(kShapes.begin(), kShapes.end(), [&](const auto& known) { return known.name == name; });
  if (shape == kShapes.end()) throw UsageError("there is no shape named '{}'", name);
  ModelSpec spec{.width = shape->width,
                 .hidden = shape->hidden,
                 .layers = shape->layers,
                 .heads = shape->heads,
                 .kv_heads = shape->kv_heads,
                 .head_size = shape->width / shape->heads,
                 .vocabulary = shape->vocabulary,
                 .context = 131072,
                 .rope_frequencies = rope_frequencies(shape->width / shape->heads, 500000)};
  for (size_t index = 0; index < spec.tensor_count(); ++index) {
    spec.tensor_types.push_back(TensorId::from_index(index).is_norm() ? WeightType::F32 : WeightType::Q40);
  }
  return spec;
}

Model make_random_model(std::string_view name) {
  Model model{.spec = spec_of_shape(name), .worth_caching = false};
  const ModelSpec& spec = model.spec;
  const auto pool = std::make_shared<std::vector<BlockQ40>>(
      random_blocks(std::max(spec.vocabulary, spec.hidden) * spec.width / kBlock, spec.width));
  const auto ones = std::make_shared<std::vector<float>>(spec.width, 1.0F);

  for (size_t index = 0; index < spec.tensor_count(); ++index) {
    const TensorId id = TensorId::from_index(index);
    const Shape size = spec.shape(id.role);
    const size_t start = derive_key(3, index) % (pool->size() - size.rows * size.columns / kBlock + 1);
    model.tensors.push_back(
        id.is_norm()
            ? StoredTensor{WeightType::F32, size, std::as_bytes(std::span(*ones)).data(), ones}
            : StoredTensor{WeightType::Q40, size, std::as_bytes(std::span(*pool).subspan(start)).data(), pool});
  }
  return model;
}

}  // namespace dllama
