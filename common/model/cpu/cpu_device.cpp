#include "common/model/cpu/cpu_device.h"

#include <algorithm>
#include <cmath>

namespace dllama {

CpuDevice::CpuDevice(const ModelSpec& spec, const Shard& shard, const Plan& plan, Cpu cpu)
    : spec_(spec),
      has_early_columns_(plan.sends_early),
      cpu_(cpu),
      memory_(ShardWeights::size(spec, shard, has_early_columns_)),
      weights_(spec, shard, has_early_columns_, memory_.data()),
      attention_(spec, shard, plan.kv_pages, weights_, cpu),
      feed_forward_(spec, shard, most_rows(spec), weights_, cpu),
      logits_(cpu.kernels, kMostScoredRows, shard.vocabulary.size()),
      normed_(most_rows(spec), spec.width),
      attended_(most_rows(spec), shard.heads.size() * spec.head_size),
      squares_(most_rows(spec)),
      factors_(most_rows(spec), 1.0F),
      projections_(most_rows(spec) * attention_.projection_width()),
      partial_(most_rows(spec) * spec.width) {}

void CpuDevice::load(const Slice& piece, const StoredRows& rows) {
  for (const Part part : {kEarly, kLate}) {
    pack_piece(piece, rows, weights_.matrix(piece.id).parts[part].columns, Interleave::ForCpu,
               weights_.place_of(piece, part));
  }
}

void CpuDevice::run(const Pass& pass, bool /*returns_residual*/, FunctionRef<void()> layers) {
  pass_ = &pass;
  layers();
}

void CpuDevice::start_early(TensorId norm, const Batch& batch) {
  norm.role == Role::AttentionNorm ? project_queries_keys_values(norm.layer, batch, kEarlyPart)
                                   : feed_forward_.expand(norm.layer, normalize(norm, batch, kEarlyPart), kEarlyPart);
  started_early_ = true;
}

Range CpuDevice::parts_left() { return std::exchange(started_early_, false) ? kLatePart : kBothParts; }

void CpuDevice::remember(size_t layer, const Batch& batch) {
  project_queries_keys_values(layer, batch, parts_left());
  attention_.remember({layer, batch, projections_.data(), pass_->turns.data()});
}

void CpuDevice::keep_rows(const Batch& kept) {
  for (size_t row = 0; row < kept.rows.size(); ++row) {
    if (kept.rows[row].index != row)
      std::copy_n(residual_of(kept, kept.rows[row].index), spec_.width, residual_of(kept, row));
  }
}

void CpuDevice::attend(size_t layer, const Batch& batch) {
  attention_.attend({layer, batch, projections_.data(), pass_->turns.data()}, attended_.floats.data());
  cpu_.for_each_row(batch.rows.size(), [&](size_t row) { cpu_.quantize_row(attended_, row, {0, attended_.width}); });
}

void CpuDevice::feed_forward(size_t layer, const Batch& batch) {
  const Range parts = parts_left();
  feed_forward_.expand(layer, normalize({Role::FeedForwardNorm, layer}, batch, parts), parts);
}

std::span<const float> CpuDevice::project(TensorId matrix, const Batch& batch, Range columns) {
  const size_t rows = batch.rows.size();
  const std::span partial(partial_.data(), rows * columns.size());
  if (weights_.matrix(matrix).panels == 0) {
    std::ranges::fill(partial, 0.0F);
  } else if (matrix.role == Role::Down) {
    feed_forward_.contract(matrix.layer, rows, columns, partial.data());
  } else {
    cpu_.multiply(weights_.matrix(matrix), columns.in_units(kPanelRows), attended_.rows({0, rows}), partial.data(),
                  columns.size());
  }
  return partial;
}

void CpuDevice::add(TensorId matrix, const Batch& batch, Range columns, std::span<const float> total) {
  const float* post_norm = weights_.values(matrix.post_norm());
  const size_t size = columns.size();
  cpu_.for_each_row(batch.rows.size(), [&](size_t row) {
    const float* update = &total[row * size];
    float factor = 1;
    if (post_norm != nullptr) {
      float* weighed = &normed_.floats[row * size];
      factor =
          1 / std::sqrt(cpu_.kernels.ordered_dot(update, update, size) / static_cast<float>(size) + spec_.norm_epsilon);
      cpu_.kernels.weigh(std::exchange(update, weighed), post_norm, size, weighed);
    }
    cpu_.kernels.blend(residual_of(batch, row) + columns.begin, 1, update, factor, size);
  });
}

void CpuDevice::project_and_add(TensorId matrix, const Batch& batch) {
  add(matrix, batch, {0, spec_.width}, project(matrix, batch, {0, spec_.width}));
}

void CpuDevice::score() {
  InputRows input{};
  for (const Batch& kept : pass_->kept) input = normalize({Role::OutputNorm}, kept, kBothParts, input.count);
  if (input.count > 0)
    cpu_.multiply(weights_.matrix({Role::Output}), {0, logits_.stride() / kPanelRows}, input, logits_.row(0),
                  logits_.stride());
}

bool CpuDevice::prefetch(TensorId norm, size_t turn) const {
  constexpr size_t kTurnBytes = 64 << 10;
  constexpr size_t kMostBytes = 8 << 20;
  const Role role = norm.role == Role::AttentionNorm ? Role::Query
                    : norm.role == Role::OutputNorm  ? Role::Output
                    : spec_.experts > 1              ? Role::Router
                                                     : Role::Gate;
  const PackedMatrix& matrix = weights_.matrix({role, norm.layer});
  const std::byte* begin = matrix.parts[started_early_ ? kLate : kEarly].data;
  const size_t size = std::min<size_t>(kMostBytes, matrix.parts[kLate].panel(matrix.panels) - begin);
  // Real reads, because CPUs drop most of a burst of prefetch hints.
  const size_t readable = role == Role::Router ? std::min(size, spec_.experts * spec_.width * sizeof(float)) : size;
  for (size_t offset = turn * kTurnBytes; offset < std::min(readable, (turn + 1) * kTurnBytes); offset += 64) {
    [[maybe_unused]] const std::byte value = *static_cast<const volatile std::byte*>(begin + offset);
  }
  return turn * kTurnBytes < readable;
}

void CpuDevice::project_queries_keys_values(size_t layer, const Batch& batch, Range parts) {
  const InputRows input = normalize({Role::AttentionNorm, layer}, batch, parts);
  const size_t stride = attention_.projection_width();
  // Panels count through the three matrices, whose products lie side by side.
  cpu_.for_each_run(stride / kPanelRows, input.width * input.count, [&](Range run) {
    size_t first = 0;
    for (const Role role : {Role::Query, Role::Key, Role::Value}) {
      const PackedMatrix& matrix = weights_.matrix({role, layer});
      const Range shared{std::max(run.begin, first), std::min(run.end, first + matrix.panels)};
      if (shared.begin < shared.end) {
        cpu_.multiply_panels(matrix, {shared.begin - first, shared.end - first}, parts, input,
                             &projections_[shared.begin * kPanelRows], stride);
      }
      first += matrix.panels;
    }
  });
}

InputRows CpuDevice::normalize(TensorId norm, const Batch& batch, Range parts, size_t first_row) {
  const size_t width = spec_.width;
  const size_t cut = has_early_columns_ && norm.role != Role::OutputNorm ? early_columns(spec_, norm.role) : 0;
  const float* weights = weights_.values(norm);
  const float* bias = weights_.matrix(norm).bias;
  cpu_.for_each_row(batch.rows.size(), [&](size_t index) {
    const size_t row = first_row + index;
    const float* source = residual_of(batch, index);
    float* target = &normed_.floats[row * width];
    if (bias != nullptr) {
      cpu_.kernels.standardize(source, weights, bias, spec_.norm_epsilon, width, target);
      factors_[row] = 1;
      return cpu_.quantize_row(normed_, row, {0, width});
    }
    for (size_t part = parts.begin; part < parts.end; ++part) {
      const Range columns = part == kEarly ? Range{0, cut} : Range{cut, width};
      const float squares =
          cpu_.kernels.weigh(source + columns.begin, weights + columns.begin, columns.size(), target + columns.begin);
      squares_[row] = part == kEarly ? squares : squares_[row] + squares;
      cpu_.quantize_row(normed_, row, columns);
    }
    factors_[row] = 1 / std::sqrt(squares_[row] / static_cast<float>(width) + spec_.norm_epsilon);
  });
  return normed_.rows({0, first_row + batch.rows.size()}, factors_.data());
}

}  // namespace dllama
