#include "common/model/cpu_device.h"

#include <algorithm>

namespace dllama {
namespace {

constexpr size_t kGateScratch = 2 * kMostStepRows * kPanelRows;

/// Enough panels that a task's work outweighs fetching it.
size_t panels_per_task(const PackedMatrix& matrix, size_t rows) {
  constexpr size_t kTaskProducts = 1024;
  return ceil_div(kTaskProducts, std::max<size_t>(1, matrix.columns * rows));
}

}  // namespace

CpuDevice::CpuDevice(const ModelSpec& spec, const Shard& shard, size_t kv_pages, const KernelSet& kernels,
                     ThreadPool& pool)
    : spec_(spec),
      kernels_(kernels),
      pool_(pool),
      weights_(spec, shard),
      attention_(spec, shard, kv_pages, kernels, pool),
      normed_(spec.width),
      attended_(shard.heads.size() * spec.head_size),
      gated_(shard.hidden.size()),
      projections_(kMostStepRows * attention_.projection_width()),
      gate_scratch_(pool.size() * kGateScratch),
      partial_(kMostStepRows * spec.width),
      logit_stride_(round_up(shard.vocabulary.size(), kPanelRows)),
      logits_(kMostScoredRows * logit_stride_) {}

std::span<const float> CpuDevice::attention(size_t layer, Batch& batch) {
  normalize({Role::AttentionNorm, layer}, batch.residual, batch.rows.size());
  multiply({{Role::Query, layer}, {Role::Key, layer}, {Role::Value, layer}}, normed_, projections_.data(),
           attention_.projection_width());
  attention_.remember(layer, batch, projections_.data());
  if (layer + 1 == spec_.layers) drop_unscored_rows(batch);
  attention_.attend(layer, batch, projections_.data(), attended_.floats.data());
  attended_.rows = batch.rows.size();
  for_each_row(attended_.rows, [&](size_t row) { quantize_row(attended_, row); });
  return project_to_residual({Role::AttentionOut, layer}, attended_);
}

std::span<const float> CpuDevice::feed_forward(size_t layer, const Batch& batch) {
  const PackedMatrix& gate = weights_.matrix({Role::Gate, layer});
  const PackedMatrix& up = weights_.matrix({Role::Up, layer});
  const bool quantized = info(weights_.matrix({Role::Down, layer}).type).quantized;
  const size_t rows = gated_.rows = batch.rows.size();
  normalize({Role::FeedForwardNorm, layer}, batch.residual, rows);
  // A panel of outputs is one block of the next product's input, so it is finished while it is still in the cache.
  pool_.run(gate.panels, [&](size_t panel, size_t thread) {
    float* gates = &gate_scratch_[thread * kGateScratch];
    float* ups = gates + rows * kPanelRows;
    multiply_panels(gate, {panel, panel + 1}, normed_, gates, kPanelRows);
    multiply_panels(up, {panel, panel + 1}, normed_, ups, kPanelRows);
    kernels_.swiglu(gates, ups, rows * kPanelRows);
    if (quantized) return kernels_.quantize(gates, rows * kBlock, &gated_.blocks[panel], gate.panels);
    for (size_t row = 0; row < rows; ++row) {
      std::copy_n(gates + row * kBlock, kBlock, &gated_.floats[(row * gate.panels + panel) * kBlock]);
    }
  });
  return project_to_residual({Role::Down, layer}, gated_);
}

void CpuDevice::score(const float* residual, size_t rows) {
  if (rows == 0 || logit_stride_ == 0) return;
  normalize({Role::OutputNorm}, residual, rows);
  multiply({{Role::Output}}, normed_, logits_.data(), logit_stride_);
}

bool CpuDevice::prefetch(TensorId id, size_t turn) const {
  constexpr size_t kTurnBytes = 32 << 10;
  constexpr size_t kMostBytes = 8 << 20;
  const PackedMatrix& matrix = weights_.matrix(id);
  if (matrix.panels == 0 || turn * kTurnBytes >= kMostBytes) return false;
  for (size_t offset = 0; offset < kTurnBytes; offset += 64) {
    __builtin_prefetch(matrix.data + turn * kTurnBytes + offset, 0, 2);
  }
  return true;
}

void CpuDevice::for_each_row(size_t rows, FunctionRef<void(size_t row)> body) {
  constexpr size_t kRowsPerTask = 4;
  const size_t tasks = ceil_div(rows, kRowsPerTask);
  pool_.run(tasks, [&](size_t task, size_t /*thread*/) {
    const Range part = even_part(rows, tasks, task);
    for (size_t row = part.begin; row < part.end; ++row) body(row);
  });
}

void CpuDevice::quantize_row(Activations& activations, size_t row) const {
  const size_t width = activations.width;
  kernels_.quantize(activations.floats.data() + row * width, width, activations.blocks.data() + row * width / kBlock,
                    1);
}

void CpuDevice::normalize(TensorId norm, const float* residual, size_t rows) {
  const size_t width = spec_.width;
  normed_.rows = rows;
  for_each_row(rows, [&](size_t row) {
    kernels_.rms_norm(residual + row * width, weights_.norm(norm), width, spec_.norm_epsilon,
                      &normed_.floats[row * width]);
    quantize_row(normed_, row);
  });
}

void CpuDevice::multiply_panels(const PackedMatrix& matrix, Range panels, const Activations& input, float* output,
                                size_t stride) const {
  kernels_.multiply({matrix.type, matrix.panel(panels.begin), panels.size(), matrix.columns, input.blocks.data(),
                     input.floats.data(), input.rows, output, stride});
}

void CpuDevice::multiply(std::initializer_list<TensorId> ids, const Activations& input, float* output, size_t stride) {
  const size_t step = panels_per_task(weights_.matrix(*ids.begin()), input.rows);
  size_t tasks = 0;
  for (const TensorId id : ids) tasks += ceil_div(weights_.matrix(id).panels, step);
  pool_.run(tasks, [&](size_t task, size_t /*thread*/) {
    size_t panels_before = 0;
    for (const TensorId id : ids) {
      const PackedMatrix& matrix = weights_.matrix(id);
      if (const size_t first = task * step; first < matrix.panels) {
        return multiply_panels(matrix, {first, std::min(first + step, matrix.panels)}, input,
                               output + (panels_before + first) * kPanelRows, stride);
      }
      task -= ceil_div(matrix.panels, step);
      panels_before += matrix.panels;
    }
  });
}

std::span<const float> CpuDevice::project_to_residual(TensorId id, const Activations& input) {
  const std::span partial(partial_.data(), input.rows * spec_.width);
  if (input.width == 0 || input.rows == 0) {
    std::fill(partial.begin(), partial.end(), 0.0F);
  } else {
    multiply({id}, input, partial.data(), spec_.width);
  }
  return partial;
}

void CpuDevice::drop_unscored_rows(Batch& batch) const {
  std::erase_if(batch.rows, [](const Batch::Row& row) { return !row.scored; });
  for (size_t row = 0; row < batch.rows.size(); ++row) {
    const size_t index = batch.rows[row].index;
    if (index != row)
      std::copy_n(batch.residual + index * spec_.width, spec_.width, batch.residual + row * spec_.width);
  }
}

}  // namespace dllama
