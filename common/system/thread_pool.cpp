#include "common/system/thread_pool.h"

#include "common/system/clock.h"

namespace dllama {
namespace {

constexpr uint64_t kHigh = uint64_t{1} << 32U;
constexpr uint64_t kOpen = uint64_t{1} << 31U;
constexpr auto kSpinTime = std::chrono::milliseconds(3);

/// One turn of a busy wait. After the first few microseconds it offers the core to threads that have none.
void relax(size_t turn) {
  if (turn > 200) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : runs_(threads) {
  try {
    for (size_t thread = 1; thread < threads; ++thread) threads_.emplace_back([this, thread] { serve(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  state_ += kHigh;
  wake_sleepers();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run(size_t count, Task task) {
  if (count <= 1 || size() == 1) {
    for (size_t index = 0; index < count; ++index) {
      task(index, 0);
      if (chore_) chore_();
    }
    return;
  }
  for (size_t thread = 0; thread < size(); ++thread) {
    runs_[thread].bounds.store(count * thread / size() + count * (thread + 1) / size() * kHigh,
                               std::memory_order_relaxed);
  }
  task_ = &task;
  state_ += kHigh + kOpen;
  wake_sleepers();
  work(0);
  state_ -= kOpen;
  for (size_t turn = 0; state_ % kOpen != 0; ++turn) relax(turn);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

std::optional<size_t> ThreadPool::take(Run& run, bool from_front) {
  uint64_t bounds = run.bounds.load(std::memory_order_relaxed);
  while (bounds % kHigh < bounds / kHigh) {
    if (run.bounds.compare_exchange_weak(bounds, from_front ? bounds + 1 : bounds - kHigh, std::memory_order_relaxed)) {
      return from_front ? bounds % kHigh : bounds / kHigh - 1;
    }
  }
  return std::nullopt;
}

void ThreadPool::work(size_t thread) {
  const Task task = *task_;
  for (size_t offset = 0; offset < size(); ++offset) {
    Run& run = runs_[(thread + offset) % size()];
    while (const std::optional<size_t> index = take(run, offset == 0)) {
      try {
        task(*index, thread);
        if (thread == 0 && chore_) chore_();
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
    }
  }
}

void ThreadPool::serve(size_t thread) {
  for (uint64_t job = 0;;) {
    uint64_t state = await_job_after(job);
    if (stopping_) return;
    while ((state & kOpen) != 0 && !state_.compare_exchange_weak(state, state + 1)) {
    }
    job = state / kHigh;
    if ((state & kOpen) == 0) continue;
    work(thread);
    --state_;
  }
}

uint64_t ThreadPool::await_job_after(uint64_t job) {
  uint64_t state = 0;
  const auto arrived = [&] {
    state = state_;
    return state / kHigh != job || stopping_;
  };
  const Clock::time_point sleep_time = Clock::now() + kSpinTime;
  for (size_t turn = 1; !arrived(); ++turn) {
    relax(turn);
    if (turn % 256 == 0 && Clock::now() > sleep_time) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, arrived);
      --sleepers_;
    }
  }
  return state;
}

void ThreadPool::wake_sleepers() {
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  wake_.notify_all();
}

}  // namespace dllama
