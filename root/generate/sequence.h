#pragma once

#include <span>
#include <vector>

#include "root/cluster/cluster.h"

namespace dllama {

/// One sequence that has the cluster's whole KV cache to itself.
class Sequence {
 public:
  explicit Sequence(Cluster& cluster) : cluster_(cluster) {}

  [[nodiscard]] size_t size() const { return size_; }

  /// Runs the tokens in steps of a suitable size, several in flight, and answers one query for each of the last tokens.
  /// The queries' rows are set here. Further questions can be asked about the last step's rows.
  std::vector<LogitSummary> append(std::span<const Token> tokens, std::span<LogitQuery> queries);

 private:
  Cluster& cluster_;
  size_t size_ = 0;
};

}  // namespace dllama
