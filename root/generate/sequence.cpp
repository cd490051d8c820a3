#include "root/generate/sequence.h"

#include <algorithm>
#include <numeric>

#include "root/cluster/cost_model.h"

namespace dllama {

std::vector<LogitSummary> Sequence::append(std::span<const Token> tokens, std::span<LogitQuery> queries) {
  const size_t first_scored = tokens.size() - queries.size();
  size_t chunks = prompt_chunks(cluster_.spec(), cluster_.plan(), tokens.size());
  if (queries.size() > kMostScoredRows) chunks = std::max(chunks, ceil_div(tokens.size(), kMostScoredRows));

  std::vector<LogitSummary> answers;
  const auto collect_until = [&](size_t in_flight) {
    while (cluster_.steps_in_flight() > in_flight) {
      for (LogitSummary& answer : cluster_.collect()) answers.push_back(std::move(answer));
    }
  };
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    const Range rows = even_part(tokens.size(), chunks, chunk);
    Step step;
    for (size_t row = std::max(rows.begin, first_scored); row < rows.end; ++row) {
      queries[row - first_scored].row = step.queries.size();
      step.queries.push_back(queries[row - first_scored]);
    }
    std::vector<uint32_t> pages(ceil_div(size_ + rows.size(), kPagePositions));
    std::ranges::iota(pages, 0);
    step.segments.push_back({size_, rows.size(), step.queries.size(), std::move(pages)});
    cluster_.submit(step, {{tokens.data() + rows.begin, tokens.data() + rows.end}});
    size_ += rows.size();
    collect_until(2 * cluster_.plan().shards.size());  // one for each stage to work on, and one on each link
  }
  collect_until(0);
  return answers;
}

}  // namespace dllama
