#include "tests/support/reference_model.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace dllama {
namespace {

using Vector = std::vector<double>;
/// [position][channel]
using Rows = std::vector<Vector>;

template <class Combine>
Rows combined(Rows left, const Rows& right, Combine combine) {
  for (size_t position = 0; position < left.size(); ++position) {
    for (size_t i = 0; i < left[position].size(); ++i)
      left[position][i] = combine(left[position][i], right[position][i]);
  }
  return left;
}

/// Over each run of as many values as the norm has weights. A norm that the model lacks changes nothing.
Rows rms_norm(const Model& model, TensorId id, Rows rows) {
  if (!model.spec.has(id.role)) return rows;
  const std::vector<float> weights = model.tensor(id).values();
  for (Vector& row : rows) {
    for (double* run = row.data(); run != row.data() + row.size(); run += weights.size()) {
      const double mean_square =
          std::inner_product(run, run + weights.size(), run, 0.0) / static_cast<double>(weights.size());
      for (size_t i = 0; i < weights.size(); ++i)
        run[i] *= weights[i] / std::sqrt(mean_square + model.spec.norm_epsilon);
    }
  }
  return rows;
}

Rows project(const Model& model, TensorId id, const Rows& inputs, std::optional<Role> bias_role = {}) {
  const std::vector<float> weights = model.tensor(id).values();  // [output][input]
  const Shape shape = model.spec.shape(id.role);
  const bool has_bias = bias_role && model.spec.has(*bias_role);
  const std::vector<float> bias =
      has_bias ? model.tensor({*bias_role, id.layer}).values() : std::vector<float>(shape.rows);
  Rows outputs(inputs.size(), Vector(shape.rows));
  for (size_t out = 0; out < shape.rows; ++out) {
    for (size_t position = 0; position < inputs.size(); ++position) {
      outputs[position][out] = std::inner_product(inputs[position].begin(), inputs[position].end(),
                                                  &weights[out * shape.columns], double{bias[out]});
    }
  }
  return outputs;
}

Rows rotate(const ModelSpec& spec, size_t layer, Rows rows) {
  const size_t pairs = spec.head_size / 2;
  const bool halves = spec.rope_layout == RopeLayout::Halves;
  const std::vector<float>& frequencies =
      spec.is_windowed(layer) ? spec.windowed_rope_frequencies : spec.rope_frequencies;
  const double magnitude = spec.is_windowed(layer) ? 1 : spec.rope_magnitude;
  for (size_t position = 0; position < rows.size(); ++position) {
    for (size_t head = 0; head < rows[position].size(); head += spec.head_size) {
      for (size_t pair = 0; pair < pairs; ++pair) {
        const double angle = static_cast<double>(position) * frequencies[pair];
        double& x = rows[position][head + (halves ? pair : 2 * pair)];
        double& y = rows[position][head + (halves ? pair + pairs : 2 * pair + 1)];
        std::tie(x, y) = std::pair(magnitude * (x * std::cos(angle) - y * std::sin(angle)),
                                   magnitude * (x * std::sin(angle) + y * std::cos(angle)));
      }
    }
  }
  return rows;
}

Rows attend(const ModelSpec& spec, size_t layer, const Rows& queries, const Rows& keys, const Rows& values) {
  const size_t size = spec.head_size;
  Rows outputs(queries.size(), Vector(spec.heads * size));
  for (size_t position = 0; position < queries.size(); ++position) {
    for (size_t head = 0; head < spec.heads; ++head) {
      const size_t kv_head = head / (spec.heads / spec.kv_heads);
      double total = 0;
      for (size_t earlier = 0; earlier <= position; ++earlier) {
        if (spec.is_windowed(layer) && position - earlier >= spec.window) continue;
        double score = 0;
        for (size_t i = 0; i < size; ++i)
          score += queries[position][head * size + i] * keys[earlier][kv_head * size + i];
        const double weight = std::exp(score * spec.score_scale());
        for (size_t i = 0; i < size; ++i)
          outputs[position][head * size + i] += weight * values[earlier][kv_head * size + i];
        total += weight;
      }
      for (size_t i = 0; i < size; ++i) outputs[position][head * size + i] /= total;
    }
  }
  return outputs;
}

Rows attention(const Model& model, size_t layer, const Rows& input) {
  const auto heads = [&](Role matrix, Role bias, Role norm) {
    return rotate(model.spec, layer, rms_norm(model, {norm, layer}, project(model, {matrix, layer}, input, bias)));
  };
  const Rows attended = attend(model.spec, layer, heads(Role::Query, Role::QueryBias, Role::QueryNorm),
                               heads(Role::Key, Role::KeyBias, Role::KeyNorm),
                               project(model, {Role::Value, layer}, input, Role::ValueBias));
  return project(model, {Role::AttentionOut, layer}, attended);
}

double activate(Activation activation, double x) {
  if (activation == Activation::Silu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// [position][expert]: a softmax over the best, and zero for the others.
Rows expert_weights(const Model& model, size_t layer, const Rows& input) {
  if (!model.spec.has(Role::Router)) return {input.size(), Vector{1}};
  Rows weights = project(model, {Role::Router, layer}, input);
  for (Vector& row : weights) {
    Vector sorted = row;
    std::ranges::sort(sorted, std::greater());
    for (double& score : row) score = score >= sorted[model.spec.active_experts - 1] ? std::exp(score) : 0;
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& weight : row) weight /= total;
  }
  return weights;
}

Rows feed_forward(const Model& model, size_t layer, const Rows& input) {
  const Rows weights = expert_weights(model, layer, input);
  Rows sums(input.size(), Vector(model.spec.width));
  for (size_t expert = 0; expert < model.spec.experts; ++expert) {
    const Rows gated =
        combined(project(model, {Role::Gate, layer, expert}, input), project(model, {Role::Up, layer, expert}, input),
                 [&](double gate, double up) { return activate(model.spec.activation, gate) * up; });
    const Rows outputs = project(model, {Role::Down, layer, expert}, gated);
    for (size_t position = 0; position < input.size(); ++position) {
      for (size_t i = 0; i < model.spec.width; ++i)
        sums[position][i] += weights[position][expert] * outputs[position][i];
    }
  }
  return sums;
}

}  // namespace

std::vector<double> reference_logits(const Model& model, std::span<const Token> tokens) {
  const ModelSpec& spec = model.spec;
  const std::vector<float> embedding = model.tensor({Role::Embedding}).values();
  Rows residual;
  for (const Token token : tokens) {
    for (double& value :
         residual.emplace_back(&embedding[token * spec.width], &embedding[token * spec.width] + spec.width))
      value *= spec.embedding_scale;
  }

  for (size_t layer = 0; layer < spec.layers; ++layer) {
    Rows update = attention(model, layer, rms_norm(model, {Role::AttentionNorm, layer}, residual));
    residual = combined(residual, rms_norm(model, {Role::AttentionPostNorm, layer}, update), std::plus());
    update = feed_forward(model, layer, rms_norm(model, {Role::FeedForwardNorm, layer}, residual));
    residual = combined(residual, rms_norm(model, {Role::FeedForwardPostNorm, layer}, update), std::plus());
  }

  Vector logits;
  for (const Vector& row : project(model, {Role::Output}, rms_norm(model, {Role::OutputNorm}, residual))) {
    logits.insert(logits.end(), row.begin(), row.end());
  }
  return logits;
}

}  // namespace dllama
