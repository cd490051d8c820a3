#pragma once

#include <list>

#include "root/cluster/supervisor.h"
#include "root/generate/job.h"

namespace dllama {

/// Runs any number of requests on a cluster, all in the same steps. One thread uses it.
///
/// Sequences that generate come first, and prompts take the rest of a step in the order of their arrival. When the KV
/// cache runs out, the latest request gives its pages back and waits. A request's text depends on none of this.
class Scheduler {
 public:
  /// More requests than this wait their turn.
  static constexpr size_t kMostRunning = 32;

  struct Settings {
    JobLimits limits;
    bool speculates = true;
    DraftModel draft_model;
    /// As in Speculator.
    bool times_drafts = true;
  };

  /// Since it was made.
  struct Totals {
    uint64_t steps = 0;
    uint64_t prompt_tokens = 0;
    uint64_t cached_tokens = 0;
    uint64_t generated_tokens = 0;
    uint64_t drafted_tokens = 0;
    uint64_t accepted_tokens = 0;
    /// Times that the model was loaded again.
    uint64_t reloads = 0;
    Cost cost;
  };

  Scheduler(Supervisor& supervisor, Settings settings);

  void add(Request request);
  /// Takes every request one step on. A lost worker costs time only; if the model no longer fits, the requests fail.
  /// Without requests it only looks after the workers, which should be done about once a second.
  void step();

  [[nodiscard]] bool is_idle() const { return jobs_.empty(); }
  [[nodiscard]] size_t running() const;
  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] const PagePool& pages() const { return pool_; }
  [[nodiscard]] size_t context() const { return settings_.limits.context; }
  /// Why the model is not loaded; empty while it is. Only then may the supervisor's cluster and nodes be used.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] Supervisor& supervisor() const { return supervisor_; }

 private:
  struct Work {
    Step step;
    StepInput input;
    std::vector<Job*> jobs;
    size_t generating = 0;
  };

  void run_step(Clock::time_point start);
  void sample(const Work& work, std::span<const LogitSummary> answers);
  void add_generating_jobs(Work& work);
  void add_prompts(Work& work);
  static void add_rows(Job& job, size_t most, Work& work);
  void forget_cache();
  void recover(const LinkError& cause);
  void fail_all(const std::string& error);
  void drop_ended_jobs();

  Supervisor& supervisor_;
  Settings settings_;
  PagePool pool_;
  Speculator speculator_;
  /// The oldest first.
  std::list<Job> jobs_;
  std::vector<PageCopy> page_copies_;
  Totals totals_;
  std::string failure_;
};

}  // namespace dllama
