#include "common/model/cpu_device.h"

#include <algorithm>
#include <cmath>

namespace dllama {
namespace {

constexpr size_t kGateScratch = 2 * kMostStepRows * kPanelRows;
constexpr Range kEarlyPart{kEarly, kLate};
constexpr Range kLatePart{kLate, kLate + 1};
constexpr Range kBothParts{kEarly, kLate + 1};

/// Enough panels that a task's work outweighs fetching it.
size_t panels_per_task(size_t columns, size_t rows) {
  constexpr size_t kTaskColumns = 1024;
  return ceil_div(kTaskColumns, columns * rows);
}

}  // namespace

CpuDevice::CpuDevice(const ModelSpec& spec, const Plan& plan, size_t rank, const KernelSet& kernels, ThreadPool& pool)
    : spec_(spec),
      has_early_columns_(plan.sends_early),
      kernels_(kernels),
      pool_(pool),
      weights_(spec, plan.shards[rank], has_early_columns_),
      attention_(spec, plan.shards[rank], plan.kv_pages, kernels, pool),
      normed_(spec.width),
      attended_(plan.shards[rank].heads.size() * spec.head_size),
      gated_(plan.shards[rank].hidden.size()),
      squares_(kMostStepRows),
      projections_(kMostStepRows * attention_.projection_width()),
      gate_scratch_(std::max(pool.size() * kGateScratch, 2 * gated_.width)),
      partial_(kMostStepRows * spec.width),
      logit_stride_(round_up(plan.shards[rank].vocabulary.size(), kPanelRows)),
      logits_(kMostScoredRows * logit_stride_) {
  normed_.factors.resize(kMostStepRows);
}

void CpuDevice::start_early(TensorId norm, const Batch& batch) {
  norm.role == Role::AttentionNorm ? project_queries_keys_values(norm.layer, batch, kEarlyPart)
                                   : project_gates(norm.layer, batch, kEarlyPart);
  started_early_ = true;
}

void CpuDevice::attention(size_t layer, Batch& batch) {
  project_queries_keys_values(layer, batch, parts_left());
  attention_.remember(layer, batch, projections_.data());
  if (layer + 1 == spec_.layers) drop_unscored_rows(batch);
  attention_.attend(layer, batch, projections_.data(), attended_.floats.data());
  attended_.rows = batch.rows.size();
  for_each_row(attended_.rows, [&](size_t row) { quantize_row(attended_, row, {0, attended_.width}); });
}

void CpuDevice::feed_forward(size_t layer, const Batch& batch) { project_gates(layer, batch, parts_left()); }

std::span<const float> CpuDevice::project(TensorId matrix, Range columns) {
  const Activations& input = matrix.role == Role::Down ? gated_ : attended_;
  const std::span partial(partial_.data(), input.rows * columns.size());
  if (input.width == 0 || input.rows == 0) {
    std::fill(partial.begin(), partial.end(), 0.0F);
  } else {
    multiply(weights_.matrix(matrix), {columns.begin / kPanelRows, columns.end / kPanelRows}, input, partial.data(),
             columns.size());
  }
  return partial;
}

void CpuDevice::score(const float* residual, size_t rows) {
  if (rows == 0 || logit_stride_ == 0) return;
  normalize({Role::OutputNorm}, residual, rows, kBothParts);
  multiply(weights_.matrix({Role::Output}), {0, logit_stride_ / kPanelRows}, normed_, logits_.data(), logit_stride_);
}

bool CpuDevice::prefetch(TensorId norm, size_t turn) const {
  constexpr size_t kTurnBytes = 64 << 10;
  constexpr size_t kMostBytes = 8 << 20;
  const Role role = norm.role == Role::AttentionNorm     ? Role::Query
                    : norm.role == Role::FeedForwardNorm ? Role::Gate
                                                         : Role::Output;
  const PackedMatrix& matrix = weights_.matrix({role, norm.layer});
  const std::byte* begin = matrix.parts[started_early_ ? kLate : kEarly].data;
  const size_t size = std::min<size_t>(kMostBytes, matrix.parts[kLate].panel(matrix.panels) - begin);
  // Real reads, because CPUs drop most of a burst of prefetch hints.
  for (size_t offset = turn * kTurnBytes; offset < std::min(size, (turn + 1) * kTurnBytes); offset += 64) {
    [[maybe_unused]] const std::byte value = *static_cast<const volatile std::byte*>(begin + offset);
  }
  return turn * kTurnBytes < size;
}

void CpuDevice::project_queries_keys_values(size_t layer, const Batch& batch, Range parts) {
  normalize({Role::AttentionNorm, layer}, batch.residual, batch.rows.size(), parts);
  const size_t stride = attention_.projection_width();
  const size_t panels = stride / kPanelRows;
  const size_t tasks = ceil_div(panels, panels_per_task(spec_.width, normed_.rows));
  pool_.run(tasks, [&](size_t task, size_t /*thread*/) {
    // The task's panels count through the three matrices, whose products lie side by side.
    const Range own = even_part(panels, tasks, task);
    size_t first = 0;
    for (const Role role : {Role::Query, Role::Key, Role::Value}) {
      const PackedMatrix& matrix = weights_.matrix({role, layer});
      const Range shared{std::max(own.begin, first), std::min(own.end, first + matrix.panels)};
      if (shared.begin < shared.end) {
        multiply_panels(matrix, {shared.begin - first, shared.end - first}, parts, normed_,
                        &projections_[shared.begin * kPanelRows], stride);
      }
      first += matrix.panels;
    }
  });
}

void CpuDevice::project_gates(size_t layer, const Batch& batch, Range parts) {
  const PackedMatrix& gate = weights_.matrix({Role::Gate, layer});
  const PackedMatrix& up = weights_.matrix({Role::Up, layer});
  const bool quantized = info(weights_.matrix({Role::Down, layer}).type).quantized;
  const size_t rows = gated_.rows = batch.rows.size();
  normalize({Role::FeedForwardNorm, layer}, batch.residual, rows, parts);
  // A panel of outputs is one block of the next product's input, so it is finished while it is still in the cache.
  pool_.run(gate.panels, [&](size_t panel, size_t thread) {
    float* gates = &gate_scratch_[rows == 1 ? panel * 2 * kPanelRows : thread * kGateScratch];
    float* ups = gates + rows * kPanelRows;
    multiply_panels(gate, {panel, panel + 1}, parts, normed_, gates, kPanelRows);
    multiply_panels(up, {panel, panel + 1}, parts, normed_, ups, kPanelRows);
    if (!parts.contains(kLate)) return;
    kernels_.swiglu(gates, ups, rows * kPanelRows);
    if (quantized) return kernels_.quantize(gates, rows * kBlock, &gated_.blocks[panel], gate.panels);
    for (size_t row = 0; row < rows; ++row) {
      std::copy_n(gates + row * kBlock, kBlock, &gated_.floats[(row * gate.panels + panel) * kBlock]);
    }
  });
}

Range CpuDevice::parts_left() { return std::exchange(started_early_, false) ? kLatePart : kBothParts; }

void CpuDevice::for_each_row(size_t rows, FunctionRef<void(size_t row)> body) {
  constexpr size_t kRowsPerTask = 4;
  const size_t tasks = ceil_div(rows, kRowsPerTask);
  pool_.run(tasks, [&](size_t task, size_t /*thread*/) {
    const Range part = even_part(rows, tasks, task);
    for (size_t row = part.begin; row < part.end; ++row) body(row);
  });
}

void CpuDevice::quantize_row(Activations& activations, size_t row, Range columns) const {
  const size_t first = row * activations.width + columns.begin;
  kernels_.quantize(activations.floats.data() + first, columns.size(), activations.blocks.data() + first / kBlock, 1);
}

void CpuDevice::normalize(TensorId norm, const float* residual, size_t rows, Range parts) {
  const size_t width = spec_.width;
  const size_t cut = has_early_columns_ && norm.role != Role::OutputNorm ? early_columns(spec_, norm.role) : 0;
  normed_.rows = rows;
  for_each_row(rows, [&](size_t row) {
    for (size_t part = parts.begin; part < parts.end; ++part) {
      const Range columns = part == kEarly ? Range{0, cut} : Range{cut, width};
      const size_t first = row * width + columns.begin;
      const float squares =
          kernels_.weigh(residual + first, weights_.norm(norm) + columns.begin, columns.size(), &normed_.floats[first]);
      squares_[row] = part == kEarly ? squares : squares_[row] + squares;
      quantize_row(normed_, row, columns);
    }
    normed_.factors[row] = 1 / std::sqrt(squares_[row] / static_cast<float>(width) + spec_.norm_epsilon);
  });
}

void CpuDevice::multiply_panels(const PackedMatrix& matrix, Range panels, Range parts, const Activations& input,
                                float* output, size_t stride) const {
  for (size_t index = parts.begin; index < parts.end; ++index) {
    const PackedColumns& part = matrix.parts[index];
    if (part.columns.empty()) continue;
    kernels_.multiply({matrix.type, part.panel(panels.begin), panels.size(), part.columns.size(),
                       &input.blocks[part.columns.begin / kBlock], &input.floats[part.columns.begin], input.width,
                       input.rows, output, stride, part.columns.begin > 0,
                       index == kLate && !input.factors.empty() ? input.factors.data() : nullptr});
  }
}

void CpuDevice::multiply(const PackedMatrix& matrix, Range panels, const Activations& input, float* output,
                         size_t stride) {
  const size_t tasks = ceil_div(panels.size(), panels_per_task(input.width, input.rows));
  pool_.run(tasks, [&](size_t task, size_t /*thread*/) {
    const Range own = even_part(panels.size(), tasks, task);
    multiply_panels(matrix, {panels.begin + own.begin, panels.begin + own.end}, kBothParts, input,
                    output + own.begin * kPanelRows, stride);
  });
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
