#include "common/model/cpu/routing.h"

#include <algorithm>
#include <cmath>

namespace dllama {

Routing::Routing(const ModelSpec& spec, size_t most_rows, Cpu cpu)
    : experts_(spec.experts),
      active_(spec.active_experts),
      cpu_(cpu),
      scores_(most_rows * experts_),
      choices_(most_rows * active_),
      next_slots_(experts_),
      slot_rows_(choices_.size()),
      slot_weights_(choices_.size()) {
  groups_.reserve(experts_);
}

void Routing::route(const float* router, const InputRows& input) {
  constexpr size_t kTile = 16;
  const size_t row_tiles = ceil_div(input.count, kTile);
  const size_t expert_tiles = ceil_div(experts_, kTile);
  cpu_.pool.run(row_tiles * expert_tiles, [&](size_t task, size_t /*thread*/) {
    const Range rows = even_part(input.count, row_tiles, task / expert_tiles);
    const Range experts = even_part(experts_, expert_tiles, task % expert_tiles);
    for (size_t expert = experts.begin; expert < experts.end; ++expert) {
      for (size_t row = rows.begin; row < rows.end; ++row) {
        scores_[row * experts_ + expert] =
            cpu_.kernels.ordered_dot(router + expert * input.width, input.floats + row * input.width, input.width);
      }
    }
  });
  cpu_.for_each_row(input.count, [&](size_t row) { choose(row, input.factors[row]); });
  sort_choices(input.count);
}

void Routing::choose(size_t row, float factor) {
  float* scores = &scores_[row * experts_];
  Choice* choices = &choices_[row * active_];
  float best = 0;
  float total = 0;
  for (size_t choice = 0; choice < active_; ++choice) {
    float* score = std::max_element(scores, scores + experts_);
    if (choice == 0) best = *score;
    choices[choice] = {static_cast<size_t>(score - scores), std::exp((*score - best) * factor)};
    total += choices[choice].weight;
    *score = -INFINITY;
  }
  for (size_t choice = 0; choice < active_; ++choice) choices[choice].weight /= total;
}

void Routing::sort_choices(size_t rows) {
  std::ranges::fill(next_slots_, 0);
  for (size_t index = 0; index < rows * active_; ++index) ++next_slots_[choices_[index].expert];
  groups_.clear();
  for (size_t expert = 0, slot = 0; expert < experts_; ++expert) {
    const size_t count = std::exchange(next_slots_[expert], slot);
    if (count > 0) groups_.push_back({expert, {slot, slot + count}});
    slot += count;
  }
  for (size_t index = 0; index < rows * active_; ++index) {
    Choice& choice = choices_[index];
    choice.slot = next_slots_[choice.expert]++;
    slot_rows_[choice.slot] = index / active_;
    slot_weights_[choice.slot] = choice.weight;
  }
}

}  // namespace dllama
