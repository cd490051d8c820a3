// Single kernels on one thread, for every kernel set that this CPU runs, and the sampler.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <random>
#include <vector>

#include "common/model/cpu/cpu_logits.h"
#include "common/system/memory.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/packing.h"
#include "root/generate/sampler.h"

namespace dllama {
namespace {

std::vector<float> normal_values(size_t count) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

benchmark::Counter per_second(size_t count) {
  return {static_cast<double>(count), benchmark::Counter::kIsIterationInvariantRate};
}

/// Each iteration takes the next panels of a matrix that no cache holds, as a model does.
void multiply(benchmark::State& state, const KernelSet* kernels, WeightType type) {
  constexpr size_t kPanels = 8;
  const auto columns = static_cast<size_t>(state.range(0));
  const auto rows = static_cast<size_t>(state.range(1));
  const size_t bytes = kPanels * panel_bytes(type, {0, columns});
  const size_t groups = (size_t{256} << 20U) / bytes;
  const Buffer<std::byte> weights(groups * bytes);
  // Speed does not depend on the values, and these bytes are ordinary numbers in every type.
  std::fill_n(weights.data(), groups * bytes, std::byte{0x2D});
  const std::vector<float> input = normal_values(rows * columns);
  const Buffer<ActivationBlock> blocks(std::max<size_t>(input.size() / kBlock, 1 << 17));
  kernels->quantize(input.data(), input.size(), blocks.data(), 1);
  const Buffer<float> output(rows * kPanels * kPanelRows);
  size_t group = 0;
  while (state.KeepRunning()) {
    kernels->multiply({type,
                       &weights[group++ % groups * bytes],
                       kPanels,
                       {0, columns},
                       blocks.data(),
                       input.data(),
                       columns,
                       rows,
                       output.data(),
                       kPanels * kPanelRows});
  }
  state.counters["operations"] = per_second(2 * kPanels * kPanelRows * columns * rows);
  state.counters["bytes"] = per_second(bytes);
}

void attend(benchmark::State& state, const KernelSet* kernels) {
  const auto head_size = static_cast<size_t>(state.range(0));
  const auto queries = static_cast<size_t>(state.range(1));
  const size_t page_values = 2 * kPagePositions * head_size;
  const Buffer<Half> cache(kSpanPages * page_values);
  encode_row(WeightType::F16, normal_values(kSpanPages * page_values), reinterpret_cast<std::byte*>(cache.data()));
  const std::vector<float> input = normal_values(queries * head_size);
  const std::vector<Visible> visible(queries, {0, kSpanPositions});
  const Buffer<float> scores(queries * kSpanPositions);
  const Buffer<float> values(input.size());
  std::vector<SoftmaxPart> parts(queries);
  AttentionSpan span{
      {}, cache.data(), head_size, queries, input.data(), visible.data(), scores.data(), values.data(), parts.data()};
  for (size_t page = 0; page < kSpanPages; ++page) span.pages[page] = &cache[page * page_values];
  while (state.KeepRunning()) kernels->attend(span);
  state.counters["operations"] = per_second(4 * queries * kSpanPositions * head_size);
}

void quantize(benchmark::State& state, const KernelSet* kernels) {
  const std::vector<float> input = normal_values(4096);
  std::vector<ActivationBlock> blocks(input.size() / kBlock);
  while (state.KeepRunning()) kernels->quantize(input.data(), input.size(), blocks.data(), 1);
  state.counters["values"] = per_second(input.size());
}

void pack(benchmark::State& state, WeightType type) {
  constexpr Range kColumns{0, 4096};
  const std::vector<std::byte> stored(kPanelRows * row_bytes(type, kColumns.end));
  std::vector<std::byte> panel(panel_bytes(type, kColumns));
  while (state.KeepRunning())
    pack_panel(type, {stored.data(), stored.size() / kPanelRows, kPanelRows}, kColumns, panel.data());
  state.counters["bytes"] = per_second(stored.size());
}

/// Nearly flat logits, which put tens of thousands of tokens in the nucleus.
void sample(benchmark::State& state, const SamplerSettings& settings) {
  std::vector<float> logits = normal_values(round_up(150'000, kBlock));
  CpuLogits table(*usable_kernel_sets()[0], 1, logits.size());
  std::ranges::copy(logits, table.row(0));
  LogitScanner scanner(table, {0, logits.size()});
  const Sampler sampler(settings, logits.size());
  for (size_t position = 0; state.KeepRunning(); ++position) {
    const LogitQuery query = sampler.first_query(0, position);
    std::vector<LogitSummary> answers;
    for (std::variant<Candidate, LogitQuery> pick = query; std::holds_alternative<LogitQuery>(pick);) {
      answers.push_back(scanner.scan(std::get<LogitQuery>(pick)));
      pick = sampler.pick(query, answers);
    }
  }
}

void register_all() {
  for (const KernelSet* kernels : usable_kernel_sets()) {
    const auto name = [&](std::string_view kernel) { return std::string(kernel) + "/" + kernels->name; };
    for (const WeightType type : kAllTypes) {
      benchmark::RegisterBenchmark(name("multiply/" + std::string(info(type).name)).c_str(), multiply, kernels, type)
          ->ArgNames({"columns", "rows"})
          ->ArgsProduct({{576, 4096, 14336}, {1, 2, 4, 8, 16, 32, 128, 256}});
    }
    benchmark::RegisterBenchmark(name("attend").c_str(), attend, kernels)
        ->ArgNames({"head_size", "queries"})
        ->ArgsProduct({{64, 128}, {1, 4, 24}});
    benchmark::RegisterBenchmark(name("quantize").c_str(), quantize, kernels);
  }
  for (const WeightType type : kAllTypes)
    benchmark::RegisterBenchmark(("pack/" + std::string(info(type).name)).c_str(), pack, type);
  benchmark::RegisterBenchmark("sample/greedy", sample, SamplerSettings{.temperature = 0});
  benchmark::RegisterBenchmark("sample/top_p", sample, SamplerSettings{});
  benchmark::RegisterBenchmark("sample/top_k", sample, SamplerSettings{.top_k = 40});
}

}  // namespace
}  // namespace dllama

int main(int argc, char** argv) {
  dllama::register_all();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
