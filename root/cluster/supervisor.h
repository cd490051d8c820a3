#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <vector>

#include "root/cluster/cluster.h"

namespace dllama {

/// Keeps a model loaded on whichever workers can be had. Each time it loads again, the KV cache starts empty.
class Supervisor {
 public:
  /// `ranks` gives each node's place among those that were first named. May throw DoesNotFit.
  using Planner = std::function<Plan(Nodes& nodes, const std::vector<size_t>& ranks)>;

  struct Settings {
    std::vector<Address> workers;
    LinkOptions links;
    /// Otherwise a lost node is an error.
    bool recovers = true;
  };

  /// Every worker must answer now.
  Supervisor(LocalNode& local, const Model& model, Settings settings, Planner planner);

  /// These two change when the model is loaded again, and are gone once `recover` has thrown.
  Cluster& cluster() { return *cluster_; }
  Nodes& nodes() { return *nodes_; }

  /// Loads again after a failed step: under the same plan if all the same workers answer, or else over those that do.
  /// Throws Error if the model no longer fits.
  void recover(const LinkError& failure);

  /// After a failed `recover`: loads again if the workers that answer now are enough. Throws as that does, but at once.
  void try_again();

  /// To be called after each step that succeeds.
  void note_progress() { loads_without_progress_ = 0; }
  /// To be called between steps. Returns whether it loaded again, to take back a worker that returned.
  bool take_back_workers();

 private:
  void load();
  void reconnect(size_t most_workers);
  void reload(std::string cause, Clock::duration patience);
  [[nodiscard]] std::vector<Address> missing_workers() const;

  LocalNode& local_;
  const Model& model_;
  Settings settings_;
  Planner planner_;
  std::unique_ptr<Nodes> nodes_;
  std::unique_ptr<Cluster> cluster_;
  std::vector<size_t> ranks_;
  std::map<std::vector<size_t>, Plan> plans_;
  size_t loads_without_progress_ = 0;

  static constexpr auto kFirstSearchInterval = std::chrono::seconds(2);
  Clock::duration search_interval_ = kFirstSearchInterval;
  Clock::time_point last_reload_;
  Clock::time_point next_search_;
  std::future<bool> search_;
};

}  // namespace dllama
