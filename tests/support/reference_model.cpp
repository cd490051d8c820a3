#include "tests/support/reference_model.h"

#include <cmath>

#include "tests/support/test_model.h"

namespace dllama {
namespace {

using Vector = std::vector<double>;
/// [position][channel]
using Rows = std::vector<Vector>;

Rows rms_norm(const Model& model, TensorId id, Rows rows) {
  const std::vector<float> weights = values_of(model, id);
  for (Vector& row : rows) {
    double mean_square = 0;
    for (const double value : row) mean_square += value * value / static_cast<double>(row.size());
    for (size_t i = 0; i < row.size(); ++i) row[i] *= weights[i] / std::sqrt(mean_square + model.spec.norm_epsilon);
  }
  return rows;
}

Rows project(const Model& model, TensorId id, const Rows& inputs) {
  const std::vector<float> weights = values_of(model, id);  // [output][input]
  const Shape shape = model.spec.shape(id.role);
  Rows outputs(inputs.size(), Vector(shape.rows));
  for (size_t out = 0; out < shape.rows; ++out) {
    for (size_t position = 0; position < inputs.size(); ++position) {
      double sum = 0;
      for (size_t in = 0; in < shape.columns; ++in) sum += weights[out * shape.columns + in] * inputs[position][in];
      outputs[position][out] = sum;
    }
  }
  return outputs;
}

Rows rotate(const ModelSpec& spec, Rows rows) {
  const size_t pairs = spec.head_size / 2;
  const bool halves = spec.rope_layout == RopeLayout::Halves;
  for (size_t position = 0; position < rows.size(); ++position) {
    for (size_t head = 0; head < rows[position].size(); head += spec.head_size) {
      for (size_t pair = 0; pair < pairs; ++pair) {
        const double angle = static_cast<double>(position) * spec.rope_frequencies[pair];
        double& x = rows[position][head + (halves ? pair : 2 * pair)];
        double& y = rows[position][head + (halves ? pair + pairs : 2 * pair + 1)];
        std::tie(x, y) =
            std::pair(x * std::cos(angle) - y * std::sin(angle), x * std::sin(angle) + y * std::cos(angle));
      }
    }
  }
  return rows;
}

Rows attend(const ModelSpec& spec, const Rows& queries, const Rows& keys, const Rows& values) {
  const size_t size = spec.head_size;
  Rows outputs(queries.size(), Vector(spec.heads * size));
  for (size_t position = 0; position < queries.size(); ++position) {
    for (size_t head = 0; head < spec.heads; ++head) {
      const size_t kv_head = head / (spec.heads / spec.kv_heads);
      double total = 0;
      for (size_t earlier = 0; earlier <= position; ++earlier) {
        double score = 0;
        for (size_t i = 0; i < size; ++i)
          score += queries[position][head * size + i] * keys[earlier][kv_head * size + i];
        const double weight = std::exp(score / std::sqrt(size));
        for (size_t i = 0; i < size; ++i)
          outputs[position][head * size + i] += weight * values[earlier][kv_head * size + i];
        total += weight;
      }
      for (size_t i = 0; i < size; ++i) outputs[position][head * size + i] /= total;
    }
  }
  return outputs;
}

template <class Combine>
Rows combined(Rows left, const Rows& right, Combine combine) {
  for (size_t position = 0; position < left.size(); ++position) {
    for (size_t i = 0; i < left[position].size(); ++i)
      left[position][i] = combine(left[position][i], right[position][i]);
  }
  return left;
}

}  // namespace

std::vector<double> reference_logits(const Model& model, std::span<const Token> tokens) {
  const ModelSpec& spec = model.spec;
  const std::vector<float> embedding = values_of(model, {Role::Embedding});
  Rows residual;
  for (const Token token : tokens)
    residual.emplace_back(&embedding[token * spec.width], &embedding[token * spec.width] + spec.width);

  for (size_t layer = 0; layer < spec.layers; ++layer) {
    Rows input = rms_norm(model, {Role::AttentionNorm, layer}, residual);
    const Rows attended =
        attend(spec, rotate(spec, project(model, {Role::Query, layer}, input)),
               rotate(spec, project(model, {Role::Key, layer}, input)), project(model, {Role::Value, layer}, input));
    residual = combined(residual, project(model, {Role::AttentionOut, layer}, attended), std::plus());

    input = rms_norm(model, {Role::FeedForwardNorm, layer}, residual);
    const Rows gated = combined(project(model, {Role::Gate, layer}, input), project(model, {Role::Up, layer}, input),
                                [](double gate, double up) { return gate / (1 + std::exp(-gate)) * up; });
    residual = combined(residual, project(model, {Role::Down, layer}, gated), std::plus());
  }

  Vector logits;
  for (const Vector& row : project(model, {Role::Output}, rms_norm(model, {Role::OutputNorm}, residual))) {
    logits.insert(logits.end(), row.begin(), row.end());
  }
  return logits;
}

}  // namespace dllama
