#include "tests/support/test_model.h"

#include "root/files/rope.h"
#include "tests/support/numbers.h"

namespace dllama {

Model make_test_model(const TestShape& shape, WeightType type, unsigned seed) {
  const size_t head_size = shape.width / shape.heads;
  Model model{{shape.width, shape.hidden, shape.layers, shape.heads, shape.kv_heads, head_size, shape.vocabulary, 1024,
               1e-5F, RopeLayout::AdjacentPairs, rope_frequencies(head_size, kTestRopeTheta)}};
  for (size_t index = 0; index < model.spec.tensor_count(); ++index) {
    const TensorId id = TensorId::from_index(index);
    const Shape size = model.spec.shape(id.role);
    const bool is_matrix = !id.is_norm() && id.role != Role::Embedding;
    const float deviation = is_matrix ? 1 / std::sqrt(static_cast<float>(size.columns)) : id.is_norm() ? 0.1F : 1;
    std::vector<float> values = normal_values(size.rows * size.columns, seed * 1000 + index, deviation);
    for (float& value : values) value += id.is_norm() ? 1 : 0;
    const WeightType stored_type = is_matrix ? type : WeightType::F32;
    const auto bytes = std::make_shared<std::vector<std::byte>>(row_bytes(stored_type, values.size()));
    encode_row(stored_type, values, bytes->data());
    model.tensors.push_back({stored_type, size, bytes->data(), bytes});
    model.spec.tensor_types.push_back(stored_type);
  }
  return model;
}

std::vector<float> values_of(const Model& model, TensorId id) {
  const StoredTensor& tensor = model.tensors[id.index()];
  std::vector<float> values(tensor.shape.rows * tensor.shape.columns);
  decode_row(tensor.type, tensor.data, values);
  return values;
}

std::vector<Token> random_tokens(size_t count, size_t vocabulary, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = random() % vocabulary;
  return tokens;
}

}  // namespace dllama
