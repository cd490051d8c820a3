#include "common/model/speed.h"

#include <algorithm>
#include <cstring>

#include "common/model/gpu.h"
#include "common/system/clock.h"
#include "common/system/memory.h"
#include "kernels/packing.h"

namespace dllama {

NodeSpeed measure_speed(LocalNode& node) {
  ThreadPool& pool = node.pool();
  constexpr size_t kColumns = 4096;
  constexpr size_t kPromptRows = 64;
  constexpr size_t kPanelBytes = panel_bytes(WeightType::Q40, {0, kColumns});
  const size_t panels = std::clamp<uint64_t>(node.info().free_memory / 2, 16 << 20, 512 << 20) / kPanelBytes;
  const Buffer<std::byte> weights(panels * kPanelBytes);
  const std::vector<ActivationBlock> input(kPromptRows * kColumns / kBlock, {.scale = 1.0F});
  const Buffer<float> output(pool.size() * kPromptRows * kPanelRows);
  pool.run(panels,
           [&](size_t panel, size_t /*thread*/) { std::memset(&weights[panel * kPanelBytes], 0x21, kPanelBytes); });

  // A fixed time, rather than a fixed amount of work, keeps nodes that share a machine busy together, and a mean
  // over it takes in the pauses of a CPU quota.
  size_t next_panel = 0;
  const auto panels_per_second = [&](size_t rows, size_t panels_per_job, double seconds) {
    const Clock::time_point start = Clock::now();
    size_t done = 0;
    for (; seconds_since(start) < seconds; done += panels_per_job, next_panel += panels_per_job) {
      pool.run(panels_per_job, [&](size_t task, size_t thread) {
        node.kernels().multiply({WeightType::Q40,
                                 &weights[(next_panel + task) % panels * kPanelBytes],
                                 1,
                                 {0, kColumns},
                                 input.data(),
                                 nullptr,
                                 kColumns,
                                 rows,
                                 &output[thread * kPromptRows * kPanelRows],
                                 kPanelRows});
      });
    }
    return static_cast<double>(done) / seconds_since(start);
  };
  return {panels_per_second(1, 256, 0.6) * kPanelBytes,
          panels_per_second(kPromptRows, 16 * pool.size(), 0.3) * kPromptRows * kPanelRows * kColumns};
}

NodeSpeed measure_gpu_speed(const LocalNode& node) { return node.has_gpu() ? node.gpu().measure_speed() : NodeSpeed{}; }

}  // namespace dllama
