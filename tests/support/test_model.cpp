#include "tests/support/test_model.h"

#include <algorithm>

#include "tests/support/random_weights.h"

namespace dllama {
namespace {

StoredTensor random_tensor(TensorId id, Shape size, WeightType type, unsigned seed) {
  const size_t count = size.rows * size.columns;
  if (size.rows == 1) {
    std::vector<float> values = normal_values(count, seed, 0.1F);
    for (float& value : values) value += info(id.role).bias_of ? 0 : 1;
    return StoredTensor::of_values(size, values);
  }
  const float deviation = id.role == Role::Embedding ? 1 : 1 / std::sqrt(static_cast<float>(size.columns));
  const auto bytes = std::make_shared<std::vector<std::byte>>(random_weights(type, count, seed, deviation));
  return {type, size, bytes->data(), bytes};
}

}  // namespace

Model make_test_model(const TestShape& shape, WeightType type, unsigned seed) {
  const size_t head_size = shape.head_size > 0 ? shape.head_size : shape.width / shape.heads;
  Model model{{shape.width, shape.hidden, shape.layers, shape.heads, shape.kv_heads, head_size, shape.vocabulary, 1024},
              {},
              &find_architecture(shape.architecture),
              {kTestRopeTheta}};
  ModelSpec& spec = model.spec;
  spec.experts = shape.experts;
  spec.active_experts = shape.active_experts;
  spec.rope_layout = model.architecture->rope_layout;
  model.architecture->apply_to(spec);
  set_window(spec, shape.window, model.architecture->window_period);
  if (model.architecture->window_period > 0) model.rope.windowed_theta = 10000;
  model.rope.apply_to(spec);
  spec.hold_matrices_as(type);
  model.tensors.resize(spec.tensor_count());
  unsigned next_seed = seed * 1000;
  for (const TensorId id : spec.tensor_ids()) {
    for (size_t expert = 0; expert < spec.stack_size(id.role); ++expert) {
      model.tensors[id.index()].push_back(random_tensor(id, spec.shape(id.role), spec.type(id), next_seed++));
    }
  }
  return model;
}

std::vector<Model> make_damaged_models(WeightType type) {
  const Model sound = make_test_model({64, 64, 1, 2, 2, 70}, type);
  std::vector<Model> models;
  for (const TensorId id : sound.spec.tensor_ids()) {
    if (id.role == Role::Embedding) continue;
    StoredTensor& tensor = models.emplace_back(sound).tensors[id.index()][0];
    const auto bytes =
        std::make_shared<std::vector<std::byte>>(tensor.data, tensor.data + tensor.shape.rows * tensor.stride());
    std::fill_n(bytes->begin(), sizeof(float), std::byte{0xFF});  // the first weight, or its block's scale
    tensor = {tensor.type, tensor.shape, bytes->data(), bytes};
  }
  return models;
}

std::vector<Token> random_tokens(size_t count, size_t vocabulary, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = random() % vocabulary;
  return tokens;
}

}  // namespace dllama
