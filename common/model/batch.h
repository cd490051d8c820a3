#pragma once

#include <cstdint>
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
    bool scored;
  };

  std::vector<Row> rows;
  /// [row][width]
  float* residual = nullptr;
  /// [index][head size]: what KernelSet::rotate needs for each row's position.
  float* turns = nullptr;
};

}  // namespace dllama
