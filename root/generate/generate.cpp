#include "root/generate/generate.h"

#include "root/generate/sequence.h"

namespace dllama {
namespace {

/// One sequence's tokens, and as much of them as the cluster has in its cache.
class Generator {
 public:
  Generator(Supervisor& supervisor, std::span<const Token> prompt, const Sampler& sampler)
      : supervisor_(supervisor), sampler_(sampler), tokens_(prompt.begin(), prompt.end()) {}

  /// After a recovery the cache is rebuilt from the tokens. Draws are keyed by position, so none is lost or repeated.
  void add_token(Generation& generation) {
    const Clock::time_point start = Clock::now();
    if (sequence_ && supervisor_.take_back_workers()) sequence_.reset();
    for (;;) {
      try {
        const Traffic traffic = advance(generation);
        Cost& cost = generation.tokens.empty() ? generation.prompt : generation.steps.emplace_back();
        cost = {seconds_since(start), traffic};
        return generation.tokens.push_back(tokens_.back());
      } catch (const LinkError& failure) {
        sequence_.reset();
        supervisor_.recover(failure);
      }
    }
  }

 private:
  Traffic advance(Generation& generation) {
    Cluster& cluster = supervisor_.cluster();
    const bool fills_cache = !sequence_;
    if (fills_cache) sequence_.emplace(cluster);
    const Traffic traffic_before = cluster.traffic();
    LogitQuery query = sampler_.first_query(0, tokens_.size());
    const LogitSummary answer = sequence_->append(std::span(tokens_).subspan(sequence_->size()), {&query, 1}).at(0);
    tokens_.push_back(sampler_.pick(query, answer, [&](const LogitQuery& more) { return cluster.ask(more); }));

    if (fills_cache) compute_at_start_ = cluster.compute_seconds();
    single_steps_ = fills_cache ? 0 : single_steps_ + 1;
    generation.compute_seconds.resize(compute_at_start_.size());
    for (size_t rank = 0; rank < compute_at_start_.size(); ++rank) {
      generation.compute_seconds[rank] =
          (cluster.compute_seconds()[rank] - compute_at_start_[rank]) / std::max(1.0, single_steps_);
    }
    return cluster.traffic() - traffic_before;
  }

  Supervisor& supervisor_;
  const Sampler& sampler_;
  std::vector<Token> tokens_;
  std::optional<Sequence> sequence_;
  std::vector<double> compute_at_start_;
  double single_steps_ = 0;
};

}  // namespace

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

void generate(Supervisor& supervisor, std::span<const Token> prompt, const Sampler& sampler, Generation& generation,
              FunctionRef<bool()> goes_on) {
  generation = {.prompt_tokens = prompt.size()};
  Generator generator(supervisor, prompt, sampler);
  do {
    generator.add_token(generation);
  } while (goes_on());
}

}  // namespace dllama
