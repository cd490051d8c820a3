#pragma once

#include <deque>
#include <span>
#include <vector>

#include "common/model/rank.h"
#include "root/cluster/nodes.h"
#include "root/files/model.h"

namespace dllama {

/// What a step's rows hold.
struct StepInput {
  /// Consecutive rows whose embeddings are given.
  struct Image {
    size_t first_row;
    std::vector<float> values;
  };

  /// One for each row.
  std::vector<Token> tokens;
  std::vector<Image> images;
};

/// A model loaded over the nodes, ready for steps. The nodes and the model must outlive it.
class Cluster {
 public:
  Cluster(Nodes& nodes, const Model& model, const Plan& plan);

  [[nodiscard]] const ModelSpec& spec() const { return root_.spec(); }
  [[nodiscard]] const Plan& plan() const { return root_.plan(); }

  /// Starts a step, and returns when the root has done its own part.
  void submit(Step step, const StepInput& input);
  /// Waits for the oldest step in flight, and returns its queries' answers over the whole vocabulary.
  std::vector<LogitSummary> collect();
  [[nodiscard]] size_t steps_in_flight() const { return in_flight_.size(); }

  /// Asks more about the logits of the latest step. None may be in flight.
  std::vector<LogitSummary> ask(std::vector<LogitQuery> queries);

  [[nodiscard]] const Traffic& traffic() const { return mesh_.traffic(); }
  /// By rank, since loading.
  [[nodiscard]] const std::vector<double>& compute_seconds() const { return compute_seconds_; }
  [[nodiscard]] const std::vector<uint64_t>& weight_bytes_sent() const { return weight_bytes_sent_; }

 private:
  struct Flight {
    std::vector<LogitQuery> queries;
    std::vector<LogitSummary> answers;
    uint64_t stage_hash = 0;
  };

  void gather_embeddings(const StepInput& input);
  void receive_replies(Flight& flight, Range ranks);
  void take_reply(Flight& flight, size_t rank, const Reply& reply);

  Mesh& mesh_;
  const Model& model_;
  Rank root_;
  std::vector<uint64_t> weight_bytes_sent_;
  std::vector<double> compute_seconds_;
  std::deque<Flight> in_flight_;
  std::vector<std::byte> embeddings_;
};

}  // namespace dllama
