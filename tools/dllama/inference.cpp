#include "common/system/report.h"
#include "root/text/utf8.h"
#include "tools/dllama/json_output.h"
#include "tools/dllama/setup.h"

namespace dllama {
namespace {

struct Result {
  std::vector<Token> prompt;
  std::string text;
  double load_seconds = 0;
  Generation generation;
};

std::string describe(const Cost& cost) {
  return fmt::format("G {:7.2f} ms  I {:7.2f} ms  T {:7.2f} ms  S {:6.1f} kB  R {:6.1f} kB", 1e3 * cost.seconds,
                     1e3 * cost.inference_seconds(), 1e3 * cost.traffic.seconds,
                     static_cast<double>(cost.traffic.sent_bytes) / 1024,
                     static_cast<double>(cost.traffic.received_bytes) / 1024);
}

void print_token_line(const Generation& generation, std::string_view text) {
  const bool first = generation.steps.empty();
  fmt::print("{:>7}  {}  {}\n", first ? "prompt" : std::to_string(generation.tokens.size()),
             describe(first ? generation.prompt : generation.steps.back()), printable(text));
  std::fflush(stdout);
}

void print_summary(const Result& result, std::string_view prompt_text, const Nodes& nodes) {
  const Generation& generation = result.generation;
  if (!generation.steps.empty()) fmt::print("average  {}\n", describe(generation.average_step()));
  fmt::print("\n{}{}\n\n", prompt_text, result.text);
  fmt::print("Load:       {:.2f} s\n", result.load_seconds);
  fmt::print("Prompt:     {} tokens, {:.1f} tokens/s\n", result.prompt.size(), generation.prompt_tokens_per_second());
  if (generation.steps.empty()) return;
  fmt::print("Generation: {} tokens, {:.2f} tokens/s\n", generation.tokens.size(), generation.tokens_per_second());
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    fmt::print("  {} computed for {:.2f} ms a token\n", nodes.list()[rank].name,
               1e3 * generation.compute_seconds[rank]);
  }
}

void print_result_as_json(const Result& result, const Options& options, const Nodes& nodes, const Cluster& cluster) {
  const Generation& generation = result.generation;
  JsonOutput node_list = JsonOutput::array();
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    const Node& node = nodes.list()[rank];
    node_list.push_back({{"address", node.name},
                         {"device", node.info.device},
                         {"kernels", node.info.kernels},
                         {"threads", node.info.threads},
                         {"share", share_of(cluster.spec(), cluster.plan(), rank)},
                         {"weight_bytes", weight_bytes(cluster.spec(), cluster.plan().shards[rank])},
                         {"weight_bytes_received", cluster.weight_bytes_sent()[rank]},
                         {"compute_ms", 1e3 * generation.compute_seconds[rank]}});
  }
  JsonOutput steps = JsonOutput::array();
  for (const Cost& cost : generation.steps) steps.push_back(to_json(cost));
  print_json({{"text", result.text},
              {"prompt_tokens", result.prompt},
              {"tokens", generation.tokens},
              {"seed", options.inference.sampler.seed},
              {"split", describe_cut(cluster.plan())},
              {"load_seconds", result.load_seconds},
              {"prefill_tokens_per_second", generation.prompt_tokens_per_second()},
              {"decode_tokens_per_second", generation.tokens_per_second()},
              {"nodes", node_list},
              {"prefill", to_json(generation.prompt)},
              {"steps", steps}});
}

/// For a run that cannot go on.
void print_text_so_far(const Result& result, std::string_view prompt_text, const Options& options, const char* error) {
  if (result.generation.tokens.empty()) return;
  if (!options.json) return fmt::print("\n{}{}\n", prompt_text, result.text);
  print_json({{"text", result.text},
              {"prompt_tokens", result.prompt},
              {"tokens", result.generation.tokens},
              {"error", error}});
}

size_t choose_context(const Options& options, const ModelSpec& spec, size_t prompt_tokens) {
  const size_t limit = context_limit(options, spec);
  if (prompt_tokens == 0) throw Error("the prompt is empty, and this model has no begin token to start from");
  if (prompt_tokens > limit) {
    throw Error("the prompt has {} tokens, but {} is {}", prompt_tokens,
                limit < spec.context ? "--max-seq-len" : "the model's context", limit);
  }
  if (options.max_seq_len > 0) return limit;
  return std::min(limit, prompt_tokens + options.inference.steps.value_or(kDefaultContext));
}

}  // namespace

void run_inference(const Options& options) {
  const Clock::time_point start = Clock::now();
  const std::string prompt_text = read_prompt(options);
  LocalNode local(options.node);
  const Model model = load_model(options);
  const std::unique_ptr<Tokenizer> tokenizer = load_tokenizer(options, &model.spec);
  Result result{tokenizer->encode(prompt_text)};
  const size_t context = choose_context(options, model.spec, result.prompt.size());
  Supervisor supervisor(local, model, {options.workers, options.emulation},
                        announcing_planner(options, model.spec, context));
  result.load_seconds = seconds_since(start);

  Utf8Stream characters;
  const Sampler sampler(options.inference.sampler, tokenizer->size());
  const auto take_token = [&] {
    const Generation& so_far = result.generation;
    const bool is_end = tokenizer->is_end(so_far.tokens.back());
    const bool done = (is_end && !options.inference.ignore_eos) || so_far.tokens.size() == options.inference.steps;
    const bool full = result.prompt.size() + so_far.tokens.size() > context;
    std::string text = is_end ? "" : characters.push(tokenizer->text_of(so_far.tokens.back()));
    if (done || full) text += characters.finish();
    result.text += text;
    if (!options.json) print_token_line(so_far, text);
    if (full && !done) notice("Stopped because the context of {} tokens is full", context);
    return !done && !full;
  };
  try {
    generate(supervisor, result.prompt, sampler, result.generation, take_token);
  } catch (const Error& failure) {
    print_text_so_far(result, prompt_text, options, failure.what());
    throw;
  }
  options.json ? print_result_as_json(result, options, supervisor.nodes(), supervisor.cluster())
               : print_summary(result, prompt_text, supervisor.nodes());
}

}  // namespace dllama
