#include "root/generate/perplexity.h"

#include "common/system/report.h"
#include "tools/dllama/json_output.h"
#include "tools/dllama/setup.h"

namespace dllama {
namespace {

struct PerplexityCommand {
  Options options;
  size_t window = 512;
  size_t most_windows = SIZE_MAX;
  bool whole_window = false;

  void add_flags(Flags& flags) {
    add_model_flag(flags, options).required();
    add_tokenizer_flag(flags, options);
    add_prompt_flags(flags, options);
    add_json_flag(flags, options);

    flags.number<size_t>("--window", "Tokens in each window (default: 512)", window, 4, kMostTokens);
    flags.number<size_t>("--windows", "Stop after this many (default: all)", most_windows, 1, kMostTokens);
    flags.on_off("--whole-window", "Score each window's first half too", whole_window);
    add_cluster_flags(flags, options);
    flags.accept_unused_distributed_llama_flags();
  }

  void run() const;
};

void PerplexityCommand::run() const {
  const std::string text = read_prompt(options);
  LocalNode local(options.node);
  const Model model = load_model(options);
  const std::unique_ptr<Tokenizer> tokenizer = load_tokenizer(options, &model.spec);
  std::vector<Token> tokens = tokenizer->encode(text);

  PerplexitySettings settings{std::min(window, context_limit(options, model.spec)), whole_window,
                              tokenizer->begin_token()};
  if (tokens.size() < settings.window) settings = {tokens.size(), true, settings.begin_token};
  if (settings.window < (settings.scores_whole_window ? 2 : 3))
    throw Error("the text or the context is too short to score");
  const size_t windows = std::min(tokens.size() / settings.window, most_windows);
  tokens.resize(windows * settings.window);

  Supervisor supervisor = start_cluster(with_named_workers(options, local, model.spec, settings.window), local, model,
                                        {settings.window, settings.window}, false);
  const Perplexity result = measure_perplexity(supervisor.cluster(), tokens, settings, [&](const Perplexity& so_far) {
    notice("Window {} of {}: {:.4f} so far", so_far.windows, windows, so_far.value());
  });
  if (options.json) {
    return print_json({{"perplexity", result.value()},
                       {"scored_tokens", result.scored_tokens},
                       {"windows", result.windows},
                       {"window", settings.window}});
  }
  fmt::print("Perplexity: {:.4f} over {} tokens, in {} windows of {}\n", result.value(), result.scored_tokens,
             result.windows, settings.window);
}

}  // namespace

extern const Subcommand kPerplexity{"perplexity", "Measure how well a model predicts a text",
                                    "--model smollm2-360m --prompt-file /usr/share/common-licenses/GPL-3 --windows 2",
                                    define<PerplexityCommand>};

}  // namespace dllama
