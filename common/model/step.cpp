#include "common/model/step.h"

#include <algorithm>
#include <cmath>

#include "common/system/error.h"

namespace dllama {

size_t Step::rows() const {
  size_t count = 0;
  for (const Segment& segment : segments) count += segment.rows;
  return count;
}

size_t Step::scored_rows() const {
  size_t count = 0;
  for (const Segment& segment : segments) count += segment.scored_rows;
  return count;
}

void Step::validate(const ModelSpec& spec, const Plan& plan) const {
  if (rows() > kMostStepRows || scored_rows() > kMostScoredRows || queries.size() > kMostQueries ||
      page_copies.size() > kMostStepRows) {
    throw Error("a step of {} rows, {} of them scored, and {} queries is too large", rows(), scored_rows(),
                queries.size());
  }
  for (const Segment& segment : segments) {
    const size_t end = segment.position + segment.rows;
    if (segment.rows == 0 || segment.scored_rows > segment.rows || end > spec.context ||
        segment.pages.size() != ceil_div(end, kPagePositions) || segment.pages.size() > plan.kv_pages ||
        *std::ranges::max_element(segment.pages) >= plan.kv_pages) {
      throw Error("a step's rows from {} to {} do not fit the KV cache", segment.position, end);
    }
  }
  for (const PageCopy& copy : page_copies) {
    if (copy.from == copy.to || std::max(copy.from, copy.to) >= plan.kv_pages) {
      throw Error("a step copies KV page {} to {}", copy.from, copy.to);
    }
  }
  for (const LogitQuery& query : queries) {
    if (!query.allowed.empty() && query.allowed.size() != ceil_div(query.token_limit, kBlock)) {
      throw Error("a step's mask does not fit its {} tokens", query.token_limit);
    }
    const bool usable_temperature =
        query.temperature == 0 || (query.temperature > 0 && std::isnormal(query.temperature));
    if (!usable_temperature || query.token_limit > spec.vocabulary) {
      throw Error("a step asks for temperature {} over {} tokens", query.temperature, query.token_limit);
    }
  }
}

}  // namespace dllama
