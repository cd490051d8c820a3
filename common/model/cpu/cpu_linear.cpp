#include "common/model/cpu/cpu_linear.h"

namespace dllama {

CpuLinear::CpuLinear(const Weights& weights, Cpu cpu)
    : cpu_(cpu),
      shape_(weights.shape),
      bias_(weights.bias.begin(), weights.bias.end()),
      matrix_{
          .type = weights.type, .panels = shape_.rows / kPanelRows, .bias = bias_.empty() ? nullptr : bias_.data()} {
  const Range columns{0, shape_.columns};
  memory_ = Pages(matrix_.panels * panel_bytes(weights.type, columns));
  matrix_.parts[kLate] = {columns, memory_.data(), panel_bytes(weights.type, columns)};
  cpu.pool.run(matrix_.panels, [&](size_t panel, size_t /*thread*/) {
    const size_t stride = weights.rows.stride;
    pack_panel(weights.type, {weights.rows.data + panel * kPanelRows * stride, stride, kPanelRows}, columns,
               matrix_.parts[kLate].panel(panel));
  });
}

void CpuLinear::apply(std::span<const float> input, std::span<float> output) {
  const size_t width = shape_.columns;
  const size_t rows = input.size() / width;
  std::vector<ActivationBlock> blocks(input.size() / kBlock);
  cpu_.for_each_row(
      rows, [&](size_t row) { cpu_.kernels.quantize(&input[row * width], width, &blocks[row * width / kBlock], 1); });
  cpu_.multiply(matrix_, {0, matrix_.panels}, {input.data(), blocks.data(), width, rows, nullptr}, output.data(),
                shape_.rows);
}

}  // namespace dllama
