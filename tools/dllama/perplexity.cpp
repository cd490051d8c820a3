#include "root/generate/perplexity.h"

#include "common/system/report.h"
#include "tools/dllama/json_output.h"
#include "tools/dllama/setup.h"

namespace dllama {

void run_perplexity(const Options& options) {
  const std::string text = read_prompt(options);
  LocalNode local(options.node);
  const Model model = load_model(options);
  const std::unique_ptr<Tokenizer> tokenizer = load_tokenizer(options, &model.spec);
  std::vector<Token> tokens = tokenizer->encode(text);

  PerplexitySettings settings{std::min(options.perplexity.window, context_limit(options, model.spec)),
                              options.perplexity.whole_window, tokenizer->begin_token()};
  if (tokens.size() < settings.window) settings = {tokens.size(), true, settings.begin_token};
  if (settings.window < (settings.scores_whole_window ? 2 : 3))
    throw Error("the text or the context is too short to score");
  const size_t windows = std::min(tokens.size() / settings.window, options.perplexity.most_windows);
  tokens.resize(windows * settings.window);

  Supervisor supervisor(local, model, {options.workers, options.emulation, false},
                        announcing_planner(options, model.spec, settings.window));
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

}  // namespace dllama
