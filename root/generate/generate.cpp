#include "root/generate/generate.h"

namespace dllama {

Cost Generation::average_step() const {
  Cost sum;
  for (const Cost& step : steps) sum += step;
  return sum / std::max<size_t>(1, steps.size());
}

void generate(Scheduler& scheduler, Request request, Generation& generation) {
  generation = {.prompt_tokens = request.prompt.tokens.size()};
  std::optional<uint64_t> reloads;
  std::vector<double> seconds_at_start;
  size_t tokens_at_start = 0;
  const auto update_compute_seconds = [&] {
    const std::vector<double>& seconds = scheduler.supervisor().cluster().compute_seconds();
    if (std::exchange(reloads, scheduler.totals().reloads) != scheduler.totals().reloads) {
      seconds_at_start = seconds;
      tokens_at_start = generation.tokens.size();
    }
    generation.compute_seconds.resize(seconds.size());
    const auto tokens = static_cast<double>(std::max<size_t>(1, generation.tokens.size() - tokens_at_start));
    for (size_t rank = 0; rank < seconds.size(); ++rank)
      generation.compute_seconds[rank] = (seconds[rank] - seconds_at_start[rank]) / tokens;
  };
  request.on_token = [&, listener = std::move(request.on_token)](const Generated& generated) {
    (generation.tokens.empty() ? generation.prompt : generation.steps.emplace_back()) = generated.cost;
    generation.tokens.push_back(generated.token);
    update_compute_seconds();
    return !listener || listener(generated);
  };
  request.on_end = [&](const Ending& ending) { generation.ending = ending; };
  scheduler.add(std::move(request));
  while (!scheduler.is_idle()) scheduler.step();
  if (generation.ending.reason == Ending::Reason::Failed) throw Error("{}", generation.ending.error);
}

}  // namespace dllama
