#include <algorithm>
#include <fstream>

#include "tests/support/commands.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

class ShardCaches : public WithModelFile {
 protected:
  /// Starts a fresh worker on the same disk, checks the text, and returns the bytes of weights that it was sent.
  uint64_t bytes_sent(const Words& worker_flags = {}) {
    Workers workers(0);
    workers.add(worker_flags, {"XDG_CACHE_HOME=" + folder_ / "cache"});
    const nlohmann::json result = json_of(inference() + workers.flags() + Words{"--split", "even"});
    const nlohmann::json& first_tokens = tokens_by_file_.emplace(read_file(file_), result["tokens"]).first->second;
    EXPECT_EQ(result["tokens"], first_tokens);
    return result["nodes"][1]["weight_bytes_received"];
  }

  [[nodiscard]] std::vector<Path> entries() const {
    std::vector<Path> paths(fs::directory_iterator(folder_ / "cache/dllama/shards"), {});
    std::ranges::sort(paths, [](const Path& a, const Path& b) { return fs::file_size(a) > fs::file_size(b); });
    return paths;
  }

  [[nodiscard]] uint64_t bytes_on_disk() const {
    uint64_t bytes = 0;
    for (const Path& entry : entries()) bytes += fs::file_size(entry);
    return bytes;
  }

  std::map<std::string, nlohmann::json> tokens_by_file_;
};

TEST_F(ShardCaches, WeightsAreSentOnceAndOnlyChangedOnesAgain) {
  EXPECT_GT(bytes_sent(), 90'000);
  EXPECT_EQ(bytes_sent(), 0);
  const size_t index = TensorId{Role::Up, 1}.index();
  model_.tensors[index] = make_test_model(kSmallShape, WeightType::Q40, 1).tensors[index];
  GgufDraft(model_).write(file_);
  EXPECT_EQ(bytes_sent(), 128 * row_bytes(WeightType::Q40, 128));
}

TEST_F(ShardCaches, DamageCostsOnlyThoseEntries) {
  bytes_sent();
  const std::vector<Path> paths = entries();
  const uint64_t damaged_bytes =
      fs::file_size(paths[0]) + fs::file_size(paths[1]) + fs::file_size(paths[2]) - 3 * sizeof(uint64_t);
  std::fstream(paths[0], std::ios::in | std::ios::out).seekp(100) << "damage";
  fs::resize_file(paths[1], 10);
  fs::copy_file(paths[3], paths[2], fs::copy_options::overwrite_existing);
  EXPECT_EQ(bytes_sent(), damaged_bytes);
  EXPECT_EQ(bytes_sent(), 0);
}

TEST_F(ShardCaches, StayWithinTheirSizeAndDropTheOldest) {
  const uint64_t shard = bytes_sent({"--cache-size", "50kB"});
  EXPECT_LE(bytes_on_disk(), 50 << 10);
  EXPECT_LT(bytes_sent({"--cache-size", "50kB"}), shard - (40 << 10));
  bytes_sent({"--cache-size", "120kB"});
  GgufDraft(make_test_model(kSmallShape, WeightType::Q40, 1)).write(file_);
  EXPECT_EQ(bytes_sent({"--cache-size", "120kB"}), shard);
  EXPECT_EQ(bytes_sent({"--cache-size", "120kB"}), 0);
  EXPECT_LE(bytes_on_disk(), 120 << 10);
}

TEST_F(ShardCaches, AWorkerRunsWithoutOne) {
  const uint64_t shard = bytes_sent({"--cache-size", "0"});
  EXPECT_FALSE(fs::exists(folder_ / "cache"));
  write_file_atomically(folder_ / "cache", "a file where the folder should be");
  EXPECT_EQ(bytes_sent(), shard);
}

}  // namespace
}  // namespace dllama
