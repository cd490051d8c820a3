#include "common/model/cpu/products.h"

namespace dllama {

void Cpu::for_each_row(size_t rows, FunctionRef<void(size_t row)> body) const {
  constexpr size_t kRowsPerTask = 4;
  const size_t tasks = ceil_div(rows, kRowsPerTask);
  pool.run(tasks, [&](size_t task, size_t /*thread*/) {
    const Range part = even_part(rows, tasks, task);
    for (size_t row = part.begin; row < part.end; ++row) body(row);
  });
}

void Cpu::for_each_run(size_t panels, size_t columns_times_rows, FunctionRef<void(Range)> body) const {
  constexpr size_t kTaskColumns = 1024;
  const size_t tasks = ceil_div(panels, ceil_div(kTaskColumns, columns_times_rows));
  pool.run(tasks, [&](size_t task, size_t /*thread*/) { body(even_part(panels, tasks, task)); });
}

void Cpu::quantize_row(const Activations& activations, size_t row, Range columns) const {
  const size_t first = row * activations.width + columns.begin;
  kernels.quantize(activations.floats.data() + first, columns.size(), activations.blocks.data() + first / kBlock, 1);
}

void Cpu::multiply_panels(const PackedMatrix& matrix, Range panels, Range parts, const InputRows& input, float* output,
                          size_t stride) const {
  for (size_t index = parts.begin; index < parts.end; ++index) {
    const PackedColumns& part = matrix.parts[index];
    if (part.columns.empty()) continue;
    const size_t first = part.columns.begin - matrix.parts[kEarly].columns.begin;
    const bool last = index == kLate;
    kernels.multiply({matrix.type, part.panel(panels.begin), panels.size(), part.columns, input.blocks + first / kBlock,
                      input.floats + first, input.width, input.count, output, stride, first > 0,
                      last ? input.factors : nullptr,
                      last && matrix.bias != nullptr ? matrix.bias + panels.begin * kPanelRows : nullptr});
  }
}

void Cpu::multiply(const PackedMatrix& matrix, Range panels, const InputRows& input, float* output,
                   size_t stride) const {
  for_each_run(panels.size(), input.width * input.count, [&](Range run) {
    multiply_panels(matrix, run.plus(panels.begin), kBothParts, input, output + run.begin * kPanelRows, stride);
  });
}

}  // namespace dllama
