#include "root/generate/sampler.h"

#include <algorithm>
#include <numeric>

#include "common/model/cpu/cpu_logits.h"
#include "kernels/cpu/dispatch.h"
#include "root/generate/biases.h"
#include "tests/support/errors.h"
#include "tests/support/numbers.h"

namespace dllama {
namespace {

constexpr size_t kTokens = 315;

/// Logits spread over slices, as ranks hold them.
class SplitLogits {
 public:
  SplitLogits(std::vector<float> logits, std::vector<size_t> cuts)
      : logits_(std::move(logits)), cuts_(std::move(cuts)) {
    logits_.resize(round_up(kTokens, kBlock), 1e4);  // padding that would always win
    cuts_.push_back(logits_.size());
  }

  Token sample(const SamplerSettings& settings, size_t position) {
    const auto ask = [&](const LogitQuery& query) {
      ++questions;
      LogitSummary answer;
      size_t begin = 0;
      for (const size_t end : cuts_) {
        CpuLogits table(kernels_, 1, end - begin);
        std::copy(logits_.data() + begin, logits_.data() + end, table.row(0));
        answer.merge(LogitScanner(table, {begin, end}).scan(query), query);
        begin = end;
      }
      return answer;
    };
    const Sampler sampler(settings, kTokens);
    const LogitQuery query = sampler.first_query(0, position);
    for (std::vector answers{ask(query)};;) {
      const std::variant<Candidate, LogitQuery> pick = sampler.pick(query, answers);
      if (const auto* picked = std::get_if<Candidate>(&pick)) return picked->token;
      answers.push_back(ask(std::get<LogitQuery>(pick)));
    }
  }

  size_t questions = 0;

 private:
  std::vector<float> logits_;
  std::vector<size_t> cuts_;
  const KernelSet& kernels_ = *usable_kernel_sets()[0];
};

/// The textbook way: sort everything and cut.
std::vector<double> probabilities(const std::vector<float>& logits, const SamplerSettings& settings) {
  std::vector<size_t> order(logits.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, [&](size_t a, size_t b) { return logits[a] > logits[b]; });
  if (settings.top_k > 0) order.resize(settings.top_k);
  const auto mass = [&](size_t token) { return std::exp((logits[token] - logits[order[0]]) / settings.temperature); };
  double total = 0;
  for (const size_t token : order) total += mass(token);
  std::vector<double> result(logits.size());
  double kept = 0;
  for (const size_t token : order) {
    if (kept >= settings.top_p * total || mass(token) < settings.min_p) break;
    kept += result[token] = mass(token);
  }
  for (double& probability : result) probability /= kept;
  return result;
}

const std::vector<SamplerSettings> kSettings{{1, 0, 1, 0},       {0.8F, 0, 0.9F, 0},    {2, 0, 0.5F, 0},
                                             {0.5F, 0, 0.3F, 0}, {1, 0, 1, 0.1F},       {1.5F, 40, 1, 0},
                                             {1, 100, 0.7F, 0},  {1.2F, 0, 0.8F, 0.2F}, {1, 20, 0.9F, 0.3F}};

TEST(Sampling, FollowsTheExactDistributionForEverySetting) {
  constexpr size_t kDraws = 30000;
  const std::vector<float> logits = normal_values(kTokens, 1);
  SplitLogits split(logits, {96, 96, 256});
  for (const SamplerSettings& settings : kSettings) {
    std::vector<double> counts(kTokens);
    for (size_t position = 0; position < kDraws; ++position) ++counts.at(split.sample(settings, position));
    const std::vector<double> expected = probabilities(logits, settings);
    double chi_square = 0;
    double freedom = 0;
    for (size_t token = 0; token < kTokens; ++token) {
      if (expected[token] == 0) {
        EXPECT_EQ(counts[token], 0) << token;
        continue;
      }
      chi_square += std::pow(counts[token] - kDraws * expected[token], 2) / (kDraws * expected[token]);
      ++freedom;
    }
    EXPECT_LT(chi_square, freedom + 5 * std::sqrt(2 * freedom)) << &settings - kSettings.data();
  }
}

TEST(Sampling, DependsOnSeedAndPositionButNotOnTheSplit) {
  const std::vector<float> logits = normal_values(kTokens, 2);
  SplitLogits whole(logits, {});
  SplitLogits split(logits, {32, 128, 288});
  for (SamplerSettings settings : kSettings) {
    size_t changed_by_seed = 0;
    for (size_t position = 0; position < 200; ++position) {
      settings.seed = 1;
      const Token token = whole.sample(settings, position);
      EXPECT_EQ(split.sample(settings, position), token);
      settings.seed = 2;
      changed_by_seed += whole.sample(settings, position) != token ? 1 : 0;
    }
    EXPECT_GT(changed_by_seed, 50);
  }
}

TEST(Sampling, GreedyTakesTheLowestOfTheBestAndNeverPadding) {
  std::vector<float> logits = normal_values(kTokens, 3);
  logits[200] = logits[40] = 9;
  SplitLogits split(logits, {96});
  EXPECT_EQ(split.sample({.temperature = 0}, 0), 40);
  EXPECT_EQ(split.sample({.top_k = 1}, 0), 40);
  EXPECT_EQ(split.sample({.temperature = 1e-30F}, 0), 40);
}

TEST(Sampling, RarelyAsksTwiceWhenAFewTokensDominate) {
  SplitLogits split(normal_values(kTokens, 4, 4), {160});
  for (size_t position = 0; position < 1000; ++position) split.sample({}, position);
  EXPECT_LT(split.questions, 1200);
}

TEST(Sampling, PresenceCountsOnceAndFrequencyEachTime) {
  Biases biases({.presence_penalty = 1, .frequency_penalty = 0.25F, .biases = {{5, 10}, {7, 3}}});
  for (const Token token : {9, 5, 9, 2, 9}) biases.count(token);
  std::vector<std::pair<Token, float>> values;
  for (const LogitBias& bias : biases.list()) values.emplace_back(bias.token, bias.value);
  EXPECT_EQ(values, (std::vector<std::pair<Token, float>>{{2, -1.25F}, {5, 8.75F}, {7, 3}, {9, -1.75F}}));
}

TEST(Sampling, LogitsThatAreNotNumbersAreAnError) {
  SplitLogits split(std::vector<float>(kTokens, NAN), {});
  EXPECT_TRUE(holds(error_of([&] { split.sample({}, 0); }), "not finite"));
}

}  // namespace
}  // namespace dllama
