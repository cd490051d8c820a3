#include "common/model/cpu/feed_forward.h"

#include <algorithm>

namespace dllama {

FeedForward::FeedForward(const ModelSpec& spec, const Shard& shard, size_t most_rows, const ShardWeights& weights,
                         Cpu cpu)
    : spec_(spec),
      weights_(weights),
      cpu_(cpu),
      panels_(shard.hidden.size() / kPanelRows),
      routing_(spec, most_rows, cpu),
      thread_scratch_(2 * most_rows * kPanelRows),
      scratch_(std::max(cpu.pool.size() * thread_scratch_, 2 * shard.hidden.size())),
      gated_(most_rows * spec.active_experts, shard.hidden.size()) {
  if (spec.experts == 1) return;
  expert_outputs_ = Buffer<float>(most_rows * spec.active_experts * spec.width);
  while (gathered_.size() < cpu.pool.size())
    gathered_.push_back({{most_rows, spec.width}, std::vector<float>(most_rows)});
}

void FeedForward::expand(size_t layer, const InputRows& input, Range parts) {
  if (panels_ == 0) return;
  if (spec_.experts == 1) {
    return cpu_.pool.run(panels_, [&](size_t panel, size_t thread) {
      expand_panel(layer, {0, {0, input.count}}, panel, parts, input,
                   &scratch_[parts != kBothParts ? panel * 2 * kPanelRows : thread * thread_scratch_]);
    });
  }
  routing_.route(weights_.values({Role::Router, layer}), input);
  for (Gathered& gathered : gathered_) gathered.group = nullptr;
  cpu_.pool.run(routing_.groups().size() * panels_, [&](size_t task, size_t thread) {
    const Routing::Group& group = routing_.groups()[task / panels_];
    expand_panel(layer, group, task % panels_, parts,
                 input.count == 1 ? input : gather(layer, group, input, gathered_[thread]),
                 &scratch_[thread * thread_scratch_]);
  });
}

InputRows FeedForward::gather(size_t layer, const Routing::Group& group, const InputRows& input,
                              Gathered& target) const {
  if (std::exchange(target.group, &group) != &group) {
    const bool has_floats =
        !info(spec_.type({Role::Gate, layer})).is_quantized() || !info(spec_.type({Role::Up, layer})).is_quantized();
    const size_t blocks = input.width / kBlock;
    for (size_t index = 0; index < group.slots.size(); ++index) {
      const size_t row = routing_.row_of(group.slots.begin + index);
      if (has_floats)
        std::copy_n(input.floats + row * input.width, input.width, &target.rows.floats[index * input.width]);
      std::copy_n(input.blocks + row * blocks, blocks, &target.rows.blocks[index * blocks]);
      target.factors[index] = input.factors[row];
    }
  }
  return target.rows.rows({0, group.slots.size()}, target.factors.data());
}

/// A panel of outputs is one block of the next product's input, so it is finished while it is still in the cache.
void FeedForward::expand_panel(size_t layer, const Routing::Group& group, size_t panel, Range parts,
                               const InputRows& input, float* scratch) const {
  const Range panels = Range{panel, panel + 1}.plus(group.expert * panels_);
  const size_t count = input.count * kPanelRows;
  const bool has_gate = spec_.has(Role::Gate);
  if (has_gate) cpu_.multiply_panels(weights_.matrix({Role::Gate, layer}), panels, parts, input, scratch, kPanelRows);
  cpu_.multiply_panels(weights_.matrix({Role::Up, layer}), panels, parts, input, scratch + (has_gate ? count : 0),
                       kPanelRows);
  if (!parts.contains(kLate)) return;
  cpu_.kernels.activate(curve_of(spec_.activation), scratch, has_gate ? scratch + count : nullptr, count);
  const size_t first_block = group.slots.begin * panels_ + panel;
  if (info(spec_.type({Role::Down, layer})).is_quantized())
    return cpu_.kernels.quantize(scratch, count, &gated_.blocks[first_block], panels_);
  for (size_t row = 0; row < input.count; ++row) {
    std::copy_n(scratch + row * kBlock, kBlock, &gated_.floats[(first_block + row * panels_) * kBlock]);
  }
}

void FeedForward::contract(size_t layer, size_t rows, Range columns, float* output) {
  const PackedMatrix& down = weights_.matrix({Role::Down, layer});
  if (spec_.experts == 1)
    return cpu_.multiply(down, columns.in_units(kPanelRows), gated_.rows({0, rows}), output, columns.size());

  const size_t width = spec_.width;
  const size_t runs = ceil_div(down.panels, 4);
  cpu_.pool.run(routing_.groups().size() * runs, [&](size_t task, size_t /*thread*/) {
    const Routing::Group& group = routing_.groups()[task / runs];
    const Range run = even_part(down.panels, runs, task % runs);
    cpu_.multiply_panels(down, run.plus(group.expert * down.panels), kBothParts,
                         gated_.rows(group.slots, routing_.weights()),
                         &expert_outputs_[group.slots.begin * width + run.begin * kPanelRows], width);
  });
  cpu_.for_each_row(rows, [&](size_t row) {
    std::copy_n(&expert_outputs_[routing_.slot_of(row, 0) * width], width, output + row * width);
    for (size_t choice = 1; choice < spec_.active_experts; ++choice) {
      cpu_.kernels.blend(output + row * width, 1, &expert_outputs_[routing_.slot_of(row, choice) * width], 1, width);
    }
  });
}

}  // namespace dllama
