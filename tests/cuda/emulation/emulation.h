// A GPU in software, which runs the real kernels and host code where there is none. The other headers here stand in for
// the toolkit's. It is strict where that is cheap, and ends the process with a message when a rule is broken:
// - Work runs only when the host waits for it, and the GPU's memory is out of reach at all other times.
// - That memory starts as NaNs, and a page that cannot be touched follows each allocation.
// - Each warp runs alone from one barrier to the next, and both warps and lanes take their turns in changing order.
// - Copies, launches and graphs are held to the rules of the real runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

struct CUstream_st;

namespace emulation {

enum class Fault : uint8_t { None, WrongDotProducts, WrongBlas, IdleGraphs };

/// Tests change this, and read its counts.
struct Machine {
  int driver_version = 13000;
  int gpus = 2;
  int major = 8;
  size_t memory = size_t{4} << 30U;
  bool has_blas = true;
  Fault fault = Fault::None;

  size_t allocated = 0;
  size_t graphs_recorded = 0;
  size_t graphs_launched = 0;
  size_t blas_products = 0;
};

extern Machine machine;

void require(bool holds, const char* rule);
/// Whether all those bytes lie in one allocation.
bool is_on_gpu(const void* start, size_t bytes);
void enqueue(CUstream_st* stream, std::function<void()> work);

/// Runs `kernel` as every thread of the grid that gridDim and blockDim describe.
void run_grid(const std::function<void()>& kernel);
void wait_for_block();
/// Waits for the whole warp, and returns what lane `source` gave.
uint32_t exchange_in_warp(uint32_t value, unsigned source);

}  // namespace emulation
