#pragma once

#include <map>

#include "root/cluster/cluster.h"
#include "root/generate/page_pool.h"
#include "root/generate/request.h"
#include "root/generate/speculator.h"

namespace dllama {

struct JobLimits {
  size_t context;
  /// Ids from here on are never sampled.
  size_t token_limit;
  std::vector<Token> end_tokens;
};

/// A request's sequence while it is generated. Its tokens are all that it needs: its pages can be taken away at any
/// time.
class Job {
 public:
  Job(Request request, const JobLimits& limits);

  [[nodiscard]] std::span<const RowKey> rows() const { return keys_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool is_running() const { return !lease_.pages.empty(); }
  /// Rows that are not in the cache yet. While it generates there is one.
  [[nodiscard]] size_t pending_rows() const { return keys_.size() - lease_.rows; }
  [[nodiscard]] bool is_generating() const { return is_running() && pending_rows() == 1 && generated_ > 0; }
  [[nodiscard]] const Ending& ending() const { return ending_; }

  /// False if there is no room.
  bool start(PagePool& pool, std::vector<PageCopy>& copies);
  bool make_room(PagePool& pool) { return pool.grow(lease_, keys_.size()); }
  void pause(PagePool& pool) {
    pool.release(lease_);
    draft_ = {};
  }
  /// Those that were pending when it last started.
  [[nodiscard]] size_t rows_at_start() const { return rows_at_start_; }

  /// Drafts at most that many tokens for its next rows.
  void draft(Speculator& speculator, PagePool& pool, size_t most);
  /// Adds up to `most` pending rows to the step, and any draft.
  void add_rows(size_t most, Step& step, StepInput& input);
  /// Takes the step's answers, and returns the new tokens: none within a prompt, and several if a draft was right.
  std::vector<Generated> take_answers(const Step& step, std::span<const LogitSummary> answers, Cluster& cluster,
                                      PagePool& pool);

  void charge(const Cost& cost) { unpaid_ += cost; }
  /// Hands tokens to the listener, with the cost so far.
  void deliver(std::vector<Generated> tokens, PagePool& pool);
  void end(Ending::Reason reason, std::string error = "");
  void end_if_cancelled();
  void report_end() const { request_.on_end(ending_); }

 private:
  [[nodiscard]] bool is_end(Token token) const;
  [[nodiscard]] std::vector<LogitBias> biases(std::span<const Token> drafted) const;
  void add_queries(Step& step);

  Request request_;
  const JobLimits& limits_;
  Sampler sampler_;
  std::vector<Token> tokens_;
  std::vector<RowKey> keys_;
  size_t generated_ = 0;
  std::map<Token, float> counts_;
  Constraint::State state_ = 0;
  std::optional<DraftSources> draft_sources_;

  PagePool::Lease lease_;
  size_t rows_at_start_ = 0;
  /// Its part of the latest step.
  size_t step_rows_ = 0;
  Speculator::Draft draft_;
  Range queries_;

  Cost unpaid_;
  bool has_ended_ = false;
  Ending ending_{};
};

}  // namespace dllama
