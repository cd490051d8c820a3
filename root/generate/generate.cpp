#include "root/generate/generate.h"

#include "root/generate/sequence.h"

namespace dllama {

Cost Generation::average_step() const {
  Cost sum;
  for (const Cost& step : steps) {
    sum.seconds += step.seconds;
    sum.traffic.sent_bytes += step.traffic.sent_bytes;
    sum.traffic.received_bytes += step.traffic.received_bytes;
    sum.traffic.seconds += step.traffic.seconds;
  }
  const size_t count = std::max<size_t>(1, steps.size());
  const auto divisor = static_cast<double>(count);
  return {sum.seconds / divisor,
          {sum.traffic.sent_bytes / count, sum.traffic.received_bytes / count, sum.traffic.seconds / divisor}};
}

Generation generate(Cluster& cluster, std::span<const Token> prompt, const Sampler& sampler,
                    FunctionRef<bool(const Generation&)> on_token) {
  Sequence sequence(cluster);
  Generation generation{.prompt_tokens = prompt.size()};
  const auto advance = [&](std::span<const Token> tokens) {
    const Clock::time_point start = Clock::now();
    const Traffic traffic_before = cluster.traffic();
    LogitQuery query = sampler.first_query(0, sequence.size() + tokens.size());
    const LogitSummary answer = sequence.append(tokens, {&query, 1}).at(0);
    generation.tokens.push_back(sampler.pick(query, answer, [&](const LogitQuery& more) { return cluster.ask(more); }));
    return Cost{seconds_since(start), cluster.traffic() - traffic_before};
  };

  generation.prompt = advance(prompt);
  const std::vector<double> compute_before = cluster.compute_seconds();
  while (on_token(generation)) generation.steps.push_back(advance({&generation.tokens.back(), 1}));
  for (size_t rank = 0; rank < compute_before.size(); ++rank) {
    generation.compute_seconds.push_back(cluster.compute_seconds()[rank] - compute_before[rank]);
  }
  return generation;
}

}  // namespace dllama
