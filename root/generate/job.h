#pragma once

#include "root/cluster/cluster.h"
#include "root/generate/biases.h"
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
  /// Those that were pending when it last started; 0 if it never has.
  [[nodiscard]] size_t rows_at_start() const { return rows_at_start_; }

  /// Drafts at most that many tokens for its next rows.
  void draft(Speculator& speculator, PagePool& pool, size_t most);
  /// Adds up to `most` pending rows to the step, and any draft.
  void add_rows(size_t most, Step& step, StepInput& input);
  /// Records that the step has run.
  void finish_rows(PagePool& pool);
  /// Draws the step's tokens: none within a prompt, and several if a draft was right. If it must know more it returns a
  /// question, and is to be called again after `take_answer`.
  std::optional<LogitQuery> sample(const Step& step, std::span<const LogitSummary> answers);
  void take_answer(LogitSummary answer) { row_answers_.push_back(std::move(answer)); }
  [[nodiscard]] size_t sampled_tokens() const { return sampled_.size(); }

  void charge(const Cost& cost) { unpaid_ += cost; }
  /// Hands the step's tokens to the listener, with the cost so far.
  void deliver(PagePool& pool);
  void end(Ending::Reason reason, std::string error = "");
  void end_if_cancelled();
  void report_end() const { request_.on_end(ending_); }

 private:
  [[nodiscard]] bool is_end(Token token) const;
  void add_queries(Step& step);
  bool draft_was_right();

  Request request_;
  const JobLimits& limits_;
  Sampler sampler_;
  std::vector<Token> tokens_;
  std::vector<RowKey> keys_;
  size_t generated_ = 0;
  Biases biases_;
  Constraint::State state_ = 0;
  std::optional<DraftSources> draft_sources_;

  PagePool::Lease lease_;
  size_t rows_at_start_ = 0;
  /// Its part of the latest step.
  size_t step_rows_ = 0;
  Speculator::Draft draft_;
  /// Those of the rows that are still to be sampled.
  Range queries_;
  /// About the first of those rows.
  std::vector<LogitSummary> row_answers_;
  std::vector<Generated> sampled_;

  Cost unpaid_;
  bool has_ended_ = false;
  Ending ending_{};
};

}  // namespace dllama
