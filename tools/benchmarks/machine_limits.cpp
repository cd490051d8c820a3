// Prints this machine's read bandwidth and 8-bit dot-product peak as JSON: the limits of generation and of prompts.
//
//   machine_limits THREADS
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "common/system/clock.h"
#include "common/system/memory.h"
#include "common/system/thread_pool.h"
#include "kernels/cpu/dispatch.h"

namespace dllama {
namespace {

constexpr size_t kLine = 64;

/// Reads one word of every line, in several streams and with prefetch, since either may be needed to fill the bus.
template <int Locality>
uint64_t read_lines(const std::byte* data, size_t bytes, size_t streams) {
  const size_t length = bytes / streams;
  uint64_t sum = 0;
  for (size_t offset = 0; offset < length; offset += kLine) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const std::byte* line = data + stream * length + offset;
      __builtin_prefetch(line + 2048, 0, Locality);
      sum += *reinterpret_cast<const uint64_t*>(line);
    }
  }
  return sum;
}

/// The best pattern's rate over 2 GB, which no cache holds.
double read_bytes_per_second(ThreadPool& pool) {
  constexpr size_t kChunk = 8 << 20;
  constexpr size_t kChunks = 256;
  constexpr size_t kPasses = 2;
  const Buffer<std::byte> memory(kChunks * kChunk);
  pool.run(kChunks, [&](size_t chunk, size_t) { std::memset(&memory[chunk * kChunk], 1, kChunk); });
  double best = 0;
  for (size_t pattern = 0; pattern < 8; ++pattern) {
    const auto read = pattern % 2 == 0 ? read_lines<0> : read_lines<3>;
    const size_t streams = size_t{1} << pattern / 2;
    const Clock::time_point start = Clock::now();
    for (size_t pass = 0; pass < kPasses; ++pass) {
      pool.run(kChunks, [&](size_t chunk, size_t) {
        asm volatile("" : : "r"(read(&memory[chunk * kChunk], kChunk, streams)));
      });
    }
    best = std::max(best, kPasses * kChunks * kChunk / seconds_since(start));
  }
  return best;
}

#define TWELVE_TIMES(instruction) ".irp n,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction "\n.endr"

/// Twelve independent dot products of the widest kind; `bytes` is their width, or 0 if the CPU has none.
struct DotProducts {
  void (*run)(size_t times);
  size_t bytes;
};

DotProducts widest_dot_products() {
  const std::string kernels = usable_kernel_sets()[0]->name;
  // The vector registers that these overwrite hold nothing across a call through a pointer.
#if defined(__x86_64__)
  if (kernels.starts_with("avx512-vnni")) {
    return {[](size_t times) {
              while (times-- > 0) asm volatile(TWELVE_TIMES("vpdpbusd %%zmm0, %%zmm1, %%zmm\\n") : :);
            },
            64};
  }
  if (kernels == "avx-vnni") {
    return {[](size_t times) {
              while (times-- > 0) asm volatile(TWELVE_TIMES("%{vex%} vpdpbusd %%ymm0, %%ymm1, %%ymm\\n") : :);
            },
            32};
  }
  if (kernels == "avx2") {
    return {[](size_t times) {
              while (times-- > 0) asm volatile(TWELVE_TIMES("vpmaddubsw %%ymm0, %%ymm1, %%ymm\\n") : :);
            },
            32};
  }
#else
  if (kernels == "neon-dotprod" || kernels == "neon-i8mm") {
    return {[](size_t times) {
              while (times-- > 0) {
                asm volatile(".arch armv8.2-a+dotprod\n" TWELVE_TIMES("sdot v\\n\\().4s, v0.16b, v1.16b")
                             :
                             :
                             : "v8", "v9", "v10", "v11", "v12", "v13");
              }
            },
            16};
  }
#endif
  return {[](size_t) {}, 0};
}

double operations_per_second(ThreadPool& pool) {
  constexpr size_t kTimes = 1 << 20;
  const DotProducts dots = widest_dot_products();
  const size_t tasks = 128 * pool.size();
  const Clock::time_point start = Clock::now();
  pool.run(tasks, [&](size_t, size_t) { dots.run(kTimes); });
  return static_cast<double>(tasks * kTimes * 12 * 2 * dots.bytes) / seconds_since(start);
}

}  // namespace
}  // namespace dllama

int main(int argc, char** argv) try {
  dllama::ThreadPool pool(std::max(1L, argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1));
  const double read_rate = dllama::read_bytes_per_second(pool);
  fmt::print("{{\"read_bytes_per_second\": {:.0f}, \"operations_per_second\": {:.0f}}}\n", read_rate,
             dllama::operations_per_second(pool));
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "machine_limits: %s\n", failure.what());
  return 1;
}
