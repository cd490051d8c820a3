// Packed matrices times rows of activations, on the CPU.
#pragma once

#include "common/model/shard_weights.h"
#include "common/system/memory.h"
#include "common/system/thread_pool.h"
#include "kernels/cpu/kernel_set.h"

namespace dllama {

inline constexpr Range kEarlyPart{kEarly, kLate};
inline constexpr Range kLatePart{kLate, kLate + 1};
inline constexpr Range kBothParts{kEarly, kLate + 1};

/// Rows of activations, as floats and, if a quantised matrix reads them, as Q80.
struct InputRows {
  const float* floats;
  const ActivationBlock* blocks;
  size_t width;
  size_t count;
  /// For each row, what its products are to be multiplied by; null for 1.
  const float* factors;
};

struct Activations {
  size_t width;
  Buffer<float> floats;
  Buffer<ActivationBlock> blocks;

  Activations(size_t rows, size_t columns) : width(columns), floats(rows * columns), blocks(rows * columns / kBlock) {}

  [[nodiscard]] InputRows rows(Range range, const float* factors = nullptr) const {
    return {floats.data() + range.begin * width, blocks.data() + range.begin * width / kBlock, width, range.size(),
            factors != nullptr ? factors + range.begin : nullptr};
  }
};

/// A node's kernels and threads.
struct Cpu {
  const KernelSet& kernels;
  ThreadPool& pool;

  void for_each_row(size_t rows, FunctionRef<void(size_t row)> body) const;
  /// Shares out `panels` panels in runs that are worth a task.
  void for_each_run(size_t panels, size_t columns_times_rows, FunctionRef<void(Range panels)> body) const;

  void quantize_row(const Activations& activations, size_t row, Range columns) const;

  /// On the calling thread. Panels count through a stack, and `output` is that of the first of them.
  void multiply_panels(const PackedMatrix& matrix, Range panels, Range parts, const InputRows& input, float* output,
                       size_t stride) const;
  /// On all threads.
  void multiply(const PackedMatrix& matrix, Range panels, const InputRows& input, float* output, size_t stride) const;
};

}  // namespace dllama
