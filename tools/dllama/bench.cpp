#include <algorithm>

#include "common/system/bytes.h"
#include "common/system/random.h"
#include "common/system/report.h"
#include "tools/dllama/bench_chart.h"
#include "tools/dllama/json_output.h"
#include "tools/dllama/setup.h"

namespace dllama {
namespace {

struct BenchCommand {
  Options options;
  size_t prompt_tokens = 128;
  size_t steps = 32;
  size_t rounds = 3;
  std::string chart_file;

  void add_flags(Flags& flags) {
    add_model_or_shape_flags(flags, options);
    flags.number<size_t>("--prompt-tokens", "The prompt's length (default: 128)", prompt_tokens, 1, kMostTokens);
    flags.number<size_t>("--steps", "Tokens to time after it (default: 32)", steps, 1, kMostTokens);
    flags.number<size_t>("--rounds", "Runs for each worker count; the median counts (default: 3)", rounds, 1, 1000);
    flags.text("--svg", "FILE", "Write a chart", chart_file);
    add_cluster_flags(flags, options);
    add_json_flag(flags, options);
  }

  void run() const;
};

struct Result {
  ChartPoint rates;
  const char* cut;
  /// The average token of the round with the median speed.
  Cost token;
};

Result measure_cluster(const BenchCommand& bench, const Options& options, LocalNode& local, const Model& model,
                       size_t context) {
  // Figures from a run that lost a node would be false.
  Supervisor supervisor = start_cluster(options, local, model, {context, context}, false);
  std::vector<Token> prompt;
  prompt.reserve(bench.prompt_tokens);
  for (size_t i = 0; i < bench.prompt_tokens; ++i) prompt.push_back(derive_key(0, i) % model.spec.vocabulary);
  std::vector<double> prompt_rates;
  std::vector<Cost> tokens;
  for (size_t round = 0; round < bench.rounds; ++round) {
    Generation generation;
    // A new scheduler has nothing cached.
    Scheduler scheduler(supervisor, {{context, model.spec.vocabulary}, false});
    generate(scheduler, {.prompt = {prompt}, .most_tokens = bench.steps + 1}, generation);
    prompt_rates.push_back(generation.prompt_tokens_per_second());
    tokens.push_back(generation.average_step());
  }
  std::ranges::sort(prompt_rates, std::greater());
  std::ranges::sort(tokens, [](const Cost& a, const Cost& b) { return a.seconds < b.seconds; });
  const size_t median = tokens.size() / 2;
  return {{options.workers.size(), 1 / tokens[median].seconds, prompt_rates[median]},
          describe_cut(supervisor.cluster().plan()),
          tokens[median]};
}

/// Every count of workers that can hold the model, taking them in the order given.
std::vector<Result> measure_all(const BenchCommand& bench, const Model& model) {
  const Options& options = bench.options;
  const size_t context = bench.prompt_tokens + bench.steps;
  if (const size_t limit = context_limit(options, model.spec); context > limit) {
    throw Error("the prompt and the steps make {} tokens, but the context is {}", context, limit);
  }
  LocalNode local(options.node);
  std::vector<Result> results;
  // The whole cluster comes first, so that a wrong address shows at once.
  for (Options fewer = with_named_workers(options, local, model.spec, context);; fewer.workers.pop_back()) {
    try {
      results.insert(results.begin(), measure_cluster(bench, fewer, local, model, context));
    } catch (const DoesNotFit& refusal) {
      if (results.empty()) throw;
      notice("Stopping at {} workers: {}", fewer.workers.size() + 1, refusal.what());
      break;
    }
    if (fewer.workers.empty()) break;
    if (!fewer.split.ratios.empty()) fewer.split.ratios.pop_back();
  }
  return results;
}

/// Speed for each node, against that of the smallest cluster.
double efficiency(const Result& result, const Result& smallest, double ChartPoint::* rate) {
  const auto per_node = [&](const ChartPoint& point) { return point.*rate / static_cast<double>(point.workers + 1); };
  return per_node(result.rates) / per_node(smallest.rates);
}

void print_table(const std::vector<Result>& results) {
  fmt::print(
      "workers  split    prompt/s  efficiency  tokens/s  efficiency     G ms     I ms     T ms    S kB    R kB\n");
  for (const Result& result : results) {
    const Cost& token = result.token;
    fmt::print("{:7}  {:7}  {:8.1f}  {:9.0f}%  {:8.2f}  {:9.0f}%  {:7.2f}  {:7.2f}  {:7.2f}  {:6.1f}  {:6.1f}\n",
               result.rates.workers, result.rates.workers == 0 ? "-" : result.cut, result.rates.prompt_rate,
               100 * efficiency(result, results[0], &ChartPoint::prompt_rate), result.rates.generation_rate,
               100 * efficiency(result, results[0], &ChartPoint::generation_rate), 1e3 * token.seconds,
               1e3 * token.inference_seconds(), 1e3 * token.traffic.seconds,
               static_cast<double>(token.traffic.sent_bytes) / 1024,
               static_cast<double>(token.traffic.received_bytes) / 1024);
  }
}

void print_as_json(const std::vector<Result>& results, const BenchCommand& bench, const std::string& name) {
  JsonOutput runs = JsonOutput::array();
  for (const Result& result : results) {
    runs.push_back({{"workers", result.rates.workers},
                    {"split", result.cut},
                    {"prefill_tokens_per_second", result.rates.prompt_rate},
                    {"prefill_efficiency", efficiency(result, results[0], &ChartPoint::prompt_rate)},
                    {"decode_tokens_per_second", result.rates.generation_rate},
                    {"decode_efficiency", efficiency(result, results[0], &ChartPoint::generation_rate)}});
    runs.back().update(to_json(result.token));
  }
  print_json({{"model", name}, {"prompt_tokens", bench.prompt_tokens}, {"steps", bench.steps}, {"runs", runs}});
}

void BenchCommand::run() const {
  // Opened first, so that a wrong path does not cost the whole run.
  const auto chart = chart_file.empty() ? nullptr : std::make_unique<AtomicFile>(chart_file);
  const std::vector<Result> results = measure_all(*this, load_model(options));
  const std::string name = options.shape.empty() ? options.model : options.shape;
  options.json ? print_as_json(results, *this, name) : print_table(results);
  if (!chart) return;
  std::vector<ChartPoint> points;
  points.reserve(results.size());
  for (const Result& result : results) points.push_back(result.rates);
  const std::string svg = draw_bench_chart(Path(name).has_filename() ? Path(name).filename().string() : name, points);
  chart->write(bytes_of(svg));
  chart->commit();
}

}  // namespace

extern const Subcommand kBench{"bench", "Measure tokens/s against the number of workers",
                               "--shape llama-1b\n"
                               "--shape llama-8b --workers 192.168.1.2,192.168.1.3 --svg chart.svg",
                               define<BenchCommand>};

}  // namespace dllama
