#include "common/system/thread_pool.h"

#include <gtest/gtest.h>

#include "common/system/error.h"

namespace dllama {
namespace {

TEST(ThreadPools, RunEveryTaskOnceWhateverTheThreadCount) {
  for (const size_t threads : {1, 2, 5, 32}) {
    ThreadPool pool(threads);
    for (size_t job = 0; job < 2000; ++job) {
      std::vector<int> runs(job % 70);
      pool.run(runs.size(), [&](size_t index, size_t thread) { runs[index] += thread < threads ? 1 : 100; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPools, LetOthersTakeOverFromAThreadThatIsStuck) {
  ThreadPool pool(2);
  std::atomic<size_t> done = 0;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // so that the other thread must be woken
  pool.run(100, [&](size_t index, size_t /*thread*/) {
    while (index == 0 && done < 99) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 100);
}

TEST(ThreadPools, PassOnAnExceptionAndKeepWorking) {
  ThreadPool pool(3);
  const auto fail_once = [](size_t index, size_t /*thread*/) {
    if (index == 17) throw Error("task {}", index);
  };
  EXPECT_THROW(pool.run(30, fail_once), Error);
  EXPECT_NO_THROW(pool.run(10, fail_once));
}

}  // namespace
}  // namespace dllama
