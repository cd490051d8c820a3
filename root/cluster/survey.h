// What the planner knows about the nodes.
#pragma once

#include <string>
#include <vector>

#include "common/model/speed.h"
#include "root/cluster/nodes.h"

namespace dllama {

struct SurveyedNode {
  std::string name;
  uint64_t free_memory = 0;
  /// While all the nodes work, and while this one works alone. They differ only for nodes that share a machine.
  NodeSpeed speed;
  NodeSpeed speed_alone;
  /// To the root.
  LinkSpeed link;
  /// Zeros without a GPU. The figures above are of the CPU and the main memory.
  uint64_t free_gpu_memory = 0;
  NodeSpeed gpu_speed;

  /// This node with the memory that it has in a later survey.
  [[nodiscard]] SurveyedNode with_memory_of(const SurveyedNode& later) const;
};

/// By rank.
using Survey = std::vector<SurveyedNode>;

/// Names and free memory only, which takes no time.
Survey survey_memory(const Nodes& nodes);

/// Times every node's kernels, all at once, and every link.
Survey measure(Nodes& nodes);

/// Keeps a cluster's survey between runs, so that the same command gives the same plan and so the same text.
/// A cluster is the same while its addresses, GPUs, kernels, threads and quotas are.
class SurveyStore {
 public:
  explicit SurveyStore(const Nodes& nodes);

  /// Nothing if there is none, or it is damaged.
  [[nodiscard]] std::optional<Survey> load() const;
  /// A failure is only a notice.
  void save(const Survey& survey) const;

 private:
  std::string file_name_;
  Survey blank_;
};

}  // namespace dllama
