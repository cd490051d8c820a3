#include "common/model/gpu_check.h"

#include <cmath>

#include "common/model/cpu/cpu_linear.h"
#include "common/model/cuda/sizes.h"
#include "common/model/rank.h"
#include "common/system/random.h"

namespace dllama {
namespace {

/// The devices round activations differently, which costs a product about 1% and a model a few. A broken kernel costs
/// tens.
constexpr double kMostProductError = 0.04;
constexpr double kMostModelError = 0.1;

std::vector<float> random_values(size_t count, uint64_t key, double middle, double reach) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(middle + reach * (2 * to_unit_interval(derive_key(key, i)) - 1));
  }
  return values;
}

std::vector<std::byte> encoded(WeightType type, const std::vector<float>& values) {
  std::vector<std::byte> bytes(row_bytes(type, values.size()));
  encode_row(type, values, bytes.data());
  return bytes;
}

void compare(std::span<const float> on_gpu, std::span<const float> on_cpu, double most_error, const std::string& what) {
  double differences = 0;
  double squares = 0;
  for (size_t i = 0; i < on_cpu.size(); ++i) {
    differences += std::pow(double{on_gpu[i]} - on_cpu[i], 2);
    squares += std::pow(on_cpu[i], 2);
  }
  if (const double error = std::sqrt(differences / squares); !(error <= most_error)) {
    throw Error("its result for {} differs from the CPU's by {:.0f}%", what, 100 * error);
  }
}

/// Any bytes are valid quantised weights if no pair of them is a huge or special F16.
std::vector<std::byte> random_weights(WeightType type, size_t count) {
  if (!info(type).is_quantized()) return encoded(type, random_values(count, 1, 0, 1));
  std::vector<std::byte> bytes(row_bytes(type, count));
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<std::byte>(i % 2 == 0 ? derive_key(1, i) : (derive_key(1, i) & 0x87U) | 0x20U);
  }
  return bytes;
}

void check_products(const Gpu& gpu, LocalNode& node, WeightType type) {
  constexpr Shape kShape{kPanelRows, 2 * kSuperblock};
  const std::vector<std::byte> bytes = random_weights(type, kShape.rows * kShape.columns);
  const Linear::Weights weights{type, kShape, {bytes.data(), row_bytes(type, kShape.columns), kShape.rows}};
  const std::unique_ptr<Linear> tested = gpu.make_linear(weights);
  CpuLinear trusted(weights, {node.kernels(), node.pool()});
  for (const size_t rows : {size_t{1}, size_t{3}, size_t{7}, gpu::kMostRowsWithoutBlas + 1}) {
    const std::vector<float> input = random_values(rows * kShape.columns, rows, 0, 1);
    std::vector<float> on_gpu(rows * kShape.rows);
    std::vector<float> on_cpu(on_gpu.size());
    tested->apply(input, on_gpu);
    trusted.apply(input, on_cpu);
    compare(on_gpu, on_cpu, kMostProductError, fmt::format("{} weights in a batch of {}", info(type).name, rows));
  }
}

/// Every expert is active, so that rounding cannot change which are chosen.
ModelSpec small_model(size_t experts) {
  ModelSpec spec{.width = 64, .hidden = 64, .layers = 2, .heads = 2, .kv_heads = 1, .head_size = 64, .vocabulary = 100};
  spec.context = 3 * kPagePositions;
  spec.rope_frequencies = random_values(spec.head_size / 2, 0, 0.5, 0.5);
  spec.experts = spec.active_experts = experts;
  if (experts > 1) spec.roles |= roles_of({Role::Router, Role::QueryNorm, Role::KeyNorm, Role::FeedForwardPostNorm});
  spec.hold_matrices_as(WeightType::Q40);
  return spec;
}

/// The last row's logits for each step.
std::vector<std::vector<float>> run_model(const ModelSpec& spec, std::span<const size_t> steps, size_t gpu_layers,
                                          LocalNode& node) {
  const Shard shard{{0, spec.layers}, {0, spec.heads}, {0, spec.hidden}, {0, spec.vocabulary}, gpu_layers};
  const std::vector<uint32_t> pages{2, 0, 1};
  Mesh no_links;
  Rank rank(spec, {{shard}, pages.size()}, 0, no_links, node);
  uint64_t key = 0;
  for (const Slice& slice : slices_of(spec, shard)) {
    for (const Slice& piece : slice.pieces()) {
      const bool is_norm = info(piece.id.role).rows == Axis::One;
      const std::vector<std::byte> bytes =
          encoded(piece.type, random_values(piece.rows.size() * piece.columns.size(), ++key, is_norm ? 1 : 0, 0.2));
      rank.load(piece, {bytes.data(), piece.row_size(), piece.rows.size()});
    }
  }
  std::vector<std::vector<float>> results;
  size_t position = 0;
  for (const size_t rows : steps) {
    const auto end = pages.begin() + static_cast<ptrdiff_t>(ceil_div(position + rows, kPagePositions));
    const Step step{{{position, rows, 1, {pages.begin(), end}}},
                    {{.top_count = spec.vocabulary, .token_limit = spec.vocabulary}}};
    const Reply reply = rank.run(step, encoded(WeightType::F32, random_values(rows * spec.width, ++key, 0, 1)));
    std::vector<float>& logits = results.emplace_back(spec.vocabulary);
    for (const Candidate& candidate : reply.summaries[0].top) logits[candidate.token] = candidate.logit;
    position += rows;
  }
  return results;
}

void check_model(LocalNode& node, size_t experts, size_t prompt_rows) {
  const ModelSpec spec = small_model(experts);
  const std::array<size_t, 5> steps{prompt_rows, 3, 1, 1, 3};
  const auto on_cpu = run_model(spec, steps, 0, node);
  const auto on_gpu = run_model(spec, steps, spec.layers, node);
  for (size_t step = 0; step < steps.size(); ++step) {
    compare(on_gpu[step], on_cpu[step], kMostModelError, fmt::format("a small model's step of {}", steps[step]));
  }
}

}  // namespace

void check_against_cpu(const Gpu& gpu, LocalNode& node) {
  for (size_t type = 0; type < kWeightTypes.size(); ++type) check_products(gpu, node, static_cast<WeightType>(type));
  check_model(node, 1, 2 * kPagePositions - 1);  // the later steps cross into a second split of the positions
  check_model(node, 3, gpu::kFewRows + 1);
}

}  // namespace dllama
