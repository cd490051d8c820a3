// Decides how a model is split.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/model/plan.h"
#include "root/cluster/survey.h"

namespace dllama {

struct Split {
  /// Auto takes whichever of the other two is predicted to be faster.
  enum class Cut : uint8_t { Auto, Tensors, Layers };

  Cut cut = Cut::Auto;
  bool even = false;
  /// One for each node. Without these or `even`, shares follow measured speed.
  std::vector<double> ratios;

  [[nodiscard]] bool is_measured() const { return !even && ratios.empty(); }
};

/// Reads auto, even, RATIOS, tensors, layers, layers:even or layers:RATIOS. Throws UsageError.
Split parse_split(std::string_view text);

struct PlanRequest {
  Split split;
  /// Positions in the KV cache.
  size_t context = 0;
  ExchangeType exchange_type = ExchangeType::Q80;
};

/// Gives each node's need and free memory.
class DoesNotFit : public Error {
 public:
  using Error::Error;
};

/// A pure function. Throws DoesNotFit, or UsageError for a split that does not suit the nodes.
Plan make_plan(const ModelSpec& spec, const PlanRequest& request, const Survey& survey);

/// The cluster's kept survey, measured first if there is none or `remeasure` is set. Its free memory is brought up to
/// date only where the kept figures would give a plan that does not fit, or that leaves much unused.
Survey settled_survey(Nodes& nodes, const ModelSpec& spec, const PlanRequest& request, bool remeasure);

}  // namespace dllama
