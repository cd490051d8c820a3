#pragma once

#include "common/model/local_node.h"

namespace dllama {

/// How fast a device's own Q40 kernels run.
struct NodeSpeed {
  /// Weights streamed from memory for one token.
  double stream_bytes_per_second = 0;
  /// Multiply-adds in a prompt.
  double products_per_second = 0;

  [[nodiscard]] bool is_known() const { return stream_bytes_per_second > 0 && products_per_second > 0; }
};

/// Of its CPU. Takes about a second, and up to half the free memory for weights that no cache can hold.
NodeSpeed measure_speed(LocalNode& node);
/// Zeros for a node without a GPU.
NodeSpeed measure_gpu_speed(const LocalNode& node);

}  // namespace dllama
