#include "root/generate/perplexity.h"

#include "root/generate/sequence.h"

namespace dllama {

Perplexity measure_perplexity(Cluster& cluster, std::span<const Token> tokens, const PerplexitySettings& settings,
                              FunctionRef<void(const Perplexity&)> on_window) {
  Perplexity result;
  for (; tokens.size() >= settings.window; tokens = tokens.subspan(settings.window)) {
    std::vector<Token> inputs(tokens.data(), tokens.data() + settings.window - 1);
    inputs[0] = settings.begin_token.value_or(inputs[0]);
    std::vector<LogitQuery> queries;
    for (size_t row = settings.scores_whole_window ? 0 : settings.window / 2; row < inputs.size(); ++row) {
      queries.push_back({.temperature = 1,
                         .top_count = 0,
                         .token_limit = cluster.spec().vocabulary,
                         .watched_token = tokens[row + 1]});
    }
    for (const LogitSummary& answer : Sequence(cluster).append(inputs, queries)) {
      result.negative_log_likelihood += std::log(answer.mass) + answer.maximum - answer.watched_logit;
    }
    result.scored_tokens += queries.size();
    ++result.windows;
    on_window(result);
  }
  return result;
}

}  // namespace dllama
