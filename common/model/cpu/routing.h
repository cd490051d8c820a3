#pragma once

#include <vector>

#include "common/model/cpu/products.h"

namespace dllama {

/// Chooses each row's experts, and sorts these choices, called slots, by expert. Every rank chooses alike on any
/// hardware: scores have one order of summation, and the lower expert wins a tie.
class Routing {
 public:
  struct Group {
    size_t expert;
    Range slots;
  };

  Routing(const ModelSpec& spec, size_t most_rows, Cpu cpu);

  /// `router` is [expert][width], and `input` has the norm's division as its factors.
  void route(const float* router, const InputRows& input);

  /// The experts that have any rows.
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  [[nodiscard]] size_t row_of(size_t slot) const { return slot_rows_[slot]; }
  /// By slot.
  [[nodiscard]] const float* weights() const { return slot_weights_.data(); }
  [[nodiscard]] size_t slot_of(size_t row, size_t choice) const { return choices_[row * active_ + choice].slot; }

 private:
  struct Choice {
    size_t expert;
    float weight;
    size_t slot;
  };

  void choose(size_t row, float factor);
  void sort_choices(size_t rows);

  size_t experts_;
  size_t active_;
  Cpu cpu_;
  /// [row][expert]
  std::vector<float> scores_;
  /// [row][best first]
  std::vector<Choice> choices_;
  std::vector<size_t> next_slots_;
  std::vector<Group> groups_;
  std::vector<size_t> slot_rows_;
  std::vector<float> slot_weights_;
};

}  // namespace dllama
