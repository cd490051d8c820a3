// A block's threads as fibers. They switch by long jumps, since swapcontext makes a system call each time.
#undef _FORTIFY_SOURCE  // which forbids a jump to another stack

#include <ucontext.h>

#include <array>
#include <csetjmp>
#include <memory>

#include "cuda_runtime.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulation {
namespace {

constexpr unsigned kLanes = 32;
constexpr size_t kStackBytes = 64 << 10;

enum class Stop : uint8_t { Warp, Block, End };

struct Fiber {
  std::unique_ptr<char[]> stack;
  jmp_buf place;
  Stop stop;
};

std::array<Fiber, kLanes * kLanes> fibers;
Fiber* running;
jmp_buf scheduler;
const std::function<void()>* running_kernel;
/// What the lanes give to the next exchange, and what they gave to the last.
std::array<uint32_t, kLanes> offered, exchanged;
bool backwards;

void stop_at(Stop stop) {
  running->stop = stop;
  if (_setjmp(running->place) == 0) _longjmp(scheduler, 1);
}

void fiber_main() {
  for (;;) {
    (*running_kernel)();
    stop_at(Stop::End);
  }
}

void start(Fiber& fiber) {
  fiber.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = kStackBytes};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

__attribute__((noinline)) Stop resume(Fiber& fiber) {
  running = &fiber;
  if (_setjmp(scheduler) == 0) running->stack ? _longjmp(running->place, 1) : start(*running);
  return running->stop;
}

unsigned in_turn(unsigned index, unsigned count) { return backwards ? count - 1 - index : index; }

/// Up to the block's next barrier, or the end.
Stop run_warp(unsigned warp) {
  for (;; exchanged = offered) {
    Stop first = Stop::End;
    for (unsigned index = 0; index < kLanes; ++index) {
      threadIdx = {in_turn(index, kLanes), warp, 0};
      const Stop stop = resume(fibers[warp * kLanes + threadIdx.x]);
      if (index == 0) first = stop;
      require(stop == first, "all lanes of a warp reach each shuffle and barrier");
    }
    if (first != Stop::Warp) return first;
  }
}

void run_block() {
  for (Stop first = Stop::Block; first != Stop::End;) {
    for (unsigned index = 0; index < blockDim.y; ++index) {
      const Stop stop = run_warp(in_turn(index, blockDim.y));
      if (index == 0) first = stop;
      require(stop == first, "all warps of a block reach each barrier");
    }
  }
}

}  // namespace

void run_grid(const std::function<void()>& kernel) {
  running_kernel = &kernel;
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x, backwards = !backwards) run_block();
    }
  }
}

void wait_for_block() { stop_at(Stop::Block); }

uint32_t exchange_in_warp(uint32_t value, unsigned source) {
  offered[threadIdx.x] = value;
  stop_at(Stop::Warp);
  return exchanged.at(source);
}

}  // namespace emulation
