#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "root/cluster/cluster.h"
#include "root/cluster/planner.h"
#include "root/generate/sequence.h"
#include "tests/support/errors.h"
#include "tests/support/model_writers.h"
#include "tests/support/numbers.h"
#include "tests/support/process.h"
#include "tests/support/test_model.h"

namespace dllama {

/// Logits in token order, from answers that list the whole vocabulary.
inline std::vector<float> logits_of(const std::vector<LogitSummary>& answers) {
  std::vector<float> logits;
  for (const LogitSummary& answer : answers) {
    const size_t first = logits.size();
    logits.resize(first + answer.top.size());
    for (const Candidate& candidate : answer.top) logits.at(first + candidate.token) = candidate.logit;
  }
  return logits;
}

struct ClusterSettings {
  std::vector<Address> workers;
  std::string split = "even";
  ExchangeType exchange_type = ExchangeType::Q80;
  NodeOptions root{.threads = 1};
};

/// A root in the test's own process, so that its logits can be read.
class TestCluster {
 public:
  TestCluster(const Model& model, const ClusterSettings& settings)
      : TestCluster(model, settings, [&](const Nodes& nodes) {
          return make_plan(model.spec, {parse_split(settings.split), 1024, settings.exchange_type},
                           survey_memory(nodes));
        }) {}

  TestCluster(const Model& model, const ClusterSettings& settings, FunctionRef<Plan(const Nodes&)> plan_for)
      : local_(settings.root), nodes_(local_, settings.workers), cluster_(nodes_, model, plan_for(nodes_)) {}

  Cluster* operator->() { return &cluster_; }
  Cluster& operator*() { return cluster_; }

  [[nodiscard]] LogitQuery whole_row(size_t row = 0) const {
    return {.row = row, .top_count = cluster_.spec().vocabulary, .token_limit = cluster_.spec().vocabulary};
  }

  /// Every position's logits, one row after another, from steps of at most `chunk` rows.
  std::vector<float> logits(std::span<const Token> tokens, size_t chunk = SIZE_MAX) {
    Sequence sequence(cluster_);
    std::vector<float> all;
    while (sequence.size() < tokens.size()) {
      std::vector queries(std::min(chunk, tokens.size() - sequence.size()), whole_row());
      const std::vector<float> more =
          logits_of(sequence.append(tokens.subspan(sequence.size(), queries.size()), queries));
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }

 private:
  LocalNode local_;
  Nodes nodes_;
  Cluster cluster_;
};

}  // namespace dllama
