#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/system/function_ref.h"

namespace dllama {

/// Persistent threads that share a job's tasks. The caller works too, as thread 0.
///
/// Each thread starts on its own run of consecutive tasks, which keeps memory reads sequential, and then takes from
/// the ends of the others' runs. A job waits only for threads that joined it, so one that has no core holds nothing up.
class ThreadPool {
 public:
  using Task = FunctionRef<void(size_t index, size_t thread)>;

  explicit ThreadPool(size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] size_t size() const { return runs_.size(); }

  /// Runs tasks 0 to count - 1, and rethrows the first exception of any of them. One job at a time.
  void run(size_t count, Task task);

  /// Has the calling thread run `chore` after each of its tasks; an empty function ends that.
  void set_chore(std::function<void()> chore) { chore_ = std::move(chore); }

 private:
  /// The tasks that are left of one thread's run: begin in the low half, end in the high one.
  struct alignas(128) Run {
    std::atomic<uint64_t> bounds{0};
  };

  static std::optional<size_t> take(Run& run, bool from_front);
  void work(size_t thread);
  void serve(size_t thread);
  uint64_t await_job_after(uint64_t job);
  void wake_sleepers();
  void stop();

  /// The job's number in the high half, a bit that is set while threads may join, and the count of those inside.
  alignas(128) std::atomic<uint64_t> state_{0};
  const Task* task_ = nullptr;

  alignas(128) std::vector<Run> runs_;
  std::function<void()> chore_;
  std::atomic<bool> stopping_{false};
  std::atomic<size_t> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
  std::vector<std::thread> threads_;
};

}  // namespace dllama
