#include "common/net/exchange.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <future>

#include "kernels/cpu/dispatch.h"
#include "tests/common/net/linked_pair.h"
#include "tests/support/numbers.h"

namespace dllama {
namespace {

constexpr size_t kWidth = 256;
constexpr size_t kRows = 100;

std::vector<float> partial_of(size_t rank) {
  std::vector<float> values = normal_values(kRows * kWidth, rank);
  // Like a first token's: thousands of times their neighbours, and two in one block.
  values[5] = 30000;
  values[9] = -900;
  return values;
}

struct Result {
  std::vector<float> totals;
  uint64_t sent_bytes;
};

/// Each rank runs on another kernel set, as mixed hardware would.
std::vector<Result> add_up(size_t ranks, ExchangeType type, size_t rows_at_once) {
  std::vector<Mesh> meshes(ranks);
  connect_all(meshes);
  const auto run = [&](size_t rank) {
    const std::vector<const KernelSet*> sets = usable_kernel_sets();
    Mesh& mesh = meshes[rank];
    Exchange exchange(mesh, {0, ranks}, rank, type, *sets[rank % sets.size()], kRows * kWidth);
    const std::vector<float> partial = partial_of(rank);
    std::vector<float> totals;
    for (size_t first = 0, count = rows_at_once * kWidth; first < partial.size(); first += count) {
      exchange.start(std::span(partial).subspan(first, count));
      for (const float total : exchange.finish([] { return false; })) totals.push_back(total);
    }
    for (size_t peer = 0; peer < ranks; ++peer) mesh.wait([&] { return peer == rank || mesh.has_room(peer, 0); });
    return Result{totals, mesh.traffic().sent_bytes};
  };
  std::vector<std::future<Result>> futures(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) futures[rank] = std::async(std::launch::async, run, rank);
  std::vector<Result> results(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) results[rank] = futures[rank].get();
  return results;
}

TEST(Exchanges, GiveEveryRankTheSameBitsByEitherAlgorithm) {
  for (const size_t ranks : {2, 3, 4, 8}) {
    std::vector<double> exact(kRows * kWidth);
    for (size_t rank = 0; rank < ranks; ++rank) {
      const std::vector<float> partial = partial_of(rank);
      std::ranges::transform(exact, partial, exact.begin(), std::plus());
    }
    for (const ExchangeType type : {ExchangeType::Q80, ExchangeType::F32}) {
      ASSERT_FALSE(should_scatter(ranks, PartialSumCodec::usual_bytes(type, kWidth)));
      ASSERT_EQ(should_scatter(ranks, PartialSumCodec::usual_bytes(type, kRows * kWidth)), ranks > 2);
      const std::vector<float> expected = add_up(ranks, type, 1)[0].totals;
      for (const Result& result : add_up(ranks, type, kRows)) EXPECT_TRUE(result.totals == expected) << ranks;
      for (size_t i = 0; i < exact.size(); ++i)
        ASSERT_NEAR(expected[i], exact[i], type == ExchangeType::Q80 ? 0.15 : 0.02) << i;
    }
  }
}

TEST(Exchanges, LargeOnesSendUnderTwiceTheMessageWhateverTheRanks) {
  for (const size_t ranks : {4, 8, 16}) {
    const size_t message = PartialSumCodec::usual_bytes(ExchangeType::Q80, kRows * kWidth);
    const size_t messages = 2 * (ranks - 1);
    const size_t part = message / ranks + kFrameHeaderBytes;
    for (const Result& result : add_up(ranks, ExchangeType::Q80, kRows)) {
      EXPECT_NEAR(result.sent_bytes, messages * part, 16 * messages) << ranks;
    }
  }
}

TEST(Exchanges, ADamagedMessageIsRefused) {
  const PartialSumCodec codec(ExchangeType::Q80, *usable_kernel_sets()[0]);
  std::vector<float> buffer(kWidth);
  std::vector<float> sums(kWidth);
  const std::span message = codec.encode(std::span<const float>(partial_of(0)).first(kWidth),
                                         std::as_writable_bytes(std::span(buffer)).data());
  EXPECT_TRUE(codec.add(message, sums));
  EXPECT_FALSE(codec.add(message.first(message.size() - 1), sums));
  std::as_writable_bytes(std::span(buffer))[message.size() - 5] = std::byte{1};  // an outlier's index
  EXPECT_FALSE(codec.add(message, sums));
}

}  // namespace
}  // namespace dllama
