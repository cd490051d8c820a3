#pragma once

#include "common/model/gpu.h"

namespace dllama {

/// Runs a matrix of every type and two small models on both of the node's devices, through every path that the GPU has:
/// plain kernels, cuBLAS, and graphs both new and replayed. Throws Error if the results differ.
void check_against_cpu(const Gpu& gpu, LocalNode& node);

}  // namespace dllama
