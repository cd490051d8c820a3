#include <sched.h>

#include <thread>

#include "common/system/machine.h"
#include "common/system/report.h"
#include "tests/support/commands.h"

namespace dllama {
namespace {

TEST(Machine, CoresFollowTheAffinityMask) {
  cpu_set_t before;
  cpu_set_t one;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(json_of({"info"})["threads"], 1);
  sched_setaffinity(0, sizeof before, &before);
}

TEST(Machine, SmtSiblingsCountAsOneCore) {
  if (usable_cores() < 2) GTEST_SKIP() << "this needs two CPUs";
  const std::string cpus = std::to_string(std::thread::hardware_concurrency());
  EXPECT_EQ(json_of({"info"}, {"HWLOC_SYNTHETIC=core:1 pu:" + cpus, "HWLOC_THISSYSTEM=1"})["threads"], 1);
}

TEST(Machine, TheTightestControlGroupSetsTheLimits) {
  const TemporaryFolder folder;
  const auto write = [&](const std::string& name, std::string_view content) {
    std::filesystem::create_directories(Path(folder / name).parent_path());
    write_file_atomically(folder / name, content);
  };
  write("unified", "0::/a/b\n");
  write("a/cpu.max", "150000 100000\n");
  write("a/b/cpu.max", "max 100000\n");
  write("a/memory.max", "max\n");
  write("a/b/memory.max", "5000\n");
  write("a/b/memory.stat", "file 3000\nanon 1000\n");
  const GroupLimits unified = read_group_limits(folder / "unified", folder / "");
  EXPECT_EQ(unified.cpus, 1.5);
  EXPECT_EQ(unified.free_memory, 4000);

  write("older", "5:memory:/\n4:cpu,cpuacct:/job\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
  write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  const GroupLimits older = read_group_limits(folder / "older", folder / "");
  EXPECT_EQ(older.cpus, 0.5);
  EXPECT_EQ(older.free_memory, std::nullopt);
}

TEST(Files, AnAtomicFileLeavesNothingUnlessCommitted) {
  const TemporaryFolder folder;
  write_file_atomically(folder / "file", "old");
  AtomicFile(folder / "file").write(std::as_bytes(std::span("new")));
  EXPECT_EQ(read_file(folder / "file"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 1);
}

TEST(Reports, TextFromOutsideCannotDriveTheTerminal) {
  EXPECT_EQ(printable("a\n\x1b[2Jé"), "a\\n\\x1b[2Jé");
  EXPECT_EQ(printable("\u009b2J£—"), "\\u009b2J£—");
}

TEST(Reports, ABarHasItsWholeLabel) {
  ProgressBars bars;
  bars.add("[2001:db8:85a3:8d3:1319:8a2e:370:7348]:9990", 4096, 1024);
  bars.add("two\nlines.gguf", 2048, 2048);
  EXPECT_EQ(bars.text(),
            "[#####               ] 1 kB of 4 kB, 0 kB/s             [2001:db8:85a3:8d3:1319:8a2e:370:7348]:9990\n"
            "[####################] 2 kB of 2 kB, 0 kB/s             two\\nlines.gguf\n");
}

}  // namespace
}  // namespace dllama
