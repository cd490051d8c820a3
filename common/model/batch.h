#pragma once

#include <array>
#include <span>
#include <vector>

#include "common/model/step.h"

namespace dllama {

/// Rows of a step that go through a layer together.
struct Batch {
  struct Row {
    const Segment* segment;
    size_t position;
    /// Its place in the batch before any rows were dropped.
    size_t index;
  };

  std::vector<Row> rows;
  /// Where its residual starts among the step's rows.
  size_t first_row = 0;
};

/// A step as a device gets it.
struct Pass {
  /// A large step is cut in two, so that one half is computed while the other's sums are on the wire.
  std::array<Batch, 2> halves;
  /// The rows of each half that go on once the model's last layer has cached them.
  std::array<Batch, 2> kept;
  /// [row][width]
  std::span<float> residual;
  /// [row][without a window, with one][head size]: the cosines, then the sines, of each row's position.
  std::span<float> turns;
};

/// The positions that a row attends to.
inline Range visible_positions(const ModelSpec& spec, size_t layer, const Batch::Row& row) {
  const size_t end = spec.is_causal ? row.position + 1 : row.segment->position + row.segment->rows;
  return {spec.is_windowed(layer) && end > spec.window ? end - spec.window : 0, end};
}

}  // namespace dllama
