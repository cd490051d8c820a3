#include "root/generate/scheduler.h"

#include <algorithm>

#include "root/cluster/cost_model.h"

namespace dllama {
namespace {

/// What prompts may add to a step that others wait for.
constexpr size_t kPromptRowsAmongStreams = 64;

/// A fault of one request, such as an image that cannot be encoded, ends only that request.
void attempt(Job& job, FunctionRef<void()> action) {
  try {
    action();
  } catch (const LinkError&) {
    throw;
  } catch (const Error& failure) {
    job.end(Ending::Reason::Failed, failure.what());
  }
}

}  // namespace

Scheduler::Scheduler(Supervisor& supervisor, Settings settings)
    : supervisor_(supervisor),
      settings_(std::move(settings)),
      pool_(supervisor.cluster().plan().kv_pages),
      speculator_(settings_.draft_model, settings_.times_drafts) {}

void Scheduler::add(Request request) { jobs_.emplace_back(std::move(request), settings_.limits); }

size_t Scheduler::running() const {
  return std::count_if(jobs_.begin(), jobs_.end(), [](const Job& job) { return job.is_running(); });
}

void Scheduler::step() {
  const Clock::time_point start = Clock::now();
  for (Job& job : jobs_) job.end_if_cancelled();
  drop_ended_jobs();
  try {
    try {
      failure_.empty() ? run_step(start) : throw LinkError("{}", failure_);
    } catch (const LinkError& cause) {
      recover(cause);
      for (Job& job : jobs_) job.charge({seconds_since(start)});
    }
  } catch (const Error& failure) {
    fail_all(failure.what());
  }
  drop_ended_jobs();
}

void Scheduler::run_step(Clock::time_point start) {
  if (supervisor_.take_back_workers()) forget_cache();
  Cluster& cluster = supervisor_.cluster();
  const Traffic traffic_before = cluster.traffic();
  Work work;
  add_generating_jobs(work);
  add_prompts(work);
  if (work.jobs.empty()) return supervisor_.nodes().mesh().pump();

  const Clock::time_point submitted = Clock::now();
  work.step.page_copies = std::exchange(page_copies_, {});
  cluster.submit(work.step, work.input);
  // A chain of stages works on several chunks of a prompt at once: one for each stage, and one on each link.
  const size_t left_in_flight = work.step.queries.empty() ? 2 * cluster.plan().shards.size() : 0;
  std::vector<LogitSummary> answers;
  while (cluster.steps_in_flight() > left_in_flight) answers = cluster.collect();
  if (work.jobs.size() == work.generating) speculator_.record_step(work.step.rows(), seconds_since(submitted));

  sample(work, answers);
  supervisor_.note_progress();
  const Cost cost{seconds_since(start), cluster.traffic() - traffic_before};
  ++totals_.steps;
  totals_.cost += cost;
  for (Job* job : work.jobs) {
    totals_.generated_tokens += job->sampled_tokens();
    job->charge(cost);
    attempt(*job, [&] { job->deliver(pool_); });
  }
}

/// The jobs' further questions travel together, so that more streams do not cost more round trips.
void Scheduler::sample(const Work& work, std::span<const LogitSummary> answers) {
  for (Job* job : work.jobs) job->finish_rows(pool_);
  for (std::vector<Job*> asking = work.jobs;;) {
    std::vector<LogitQuery> questions;
    for (Job* job : std::exchange(asking, {})) {
      attempt(*job, [&] {
        if (std::optional<LogitQuery> question = job->sample(work.step, answers)) {
          questions.push_back(std::move(*question));
          asking.push_back(job);
        }
      });
    }
    if (questions.empty()) return;
    std::vector<LogitSummary> further = supervisor_.cluster().ask(std::move(questions));
    for (size_t index = 0; index < asking.size(); ++index) asking[index]->take_answer(std::move(further[index]));
  }
}

void Scheduler::add_generating_jobs(Work& work) {
  for (Job& job : jobs_) {
    for (auto latest = jobs_.rbegin(); job.is_generating() && !job.make_room(pool_); ++latest) latest->pause(pool_);
  }
  size_t left = std::count_if(jobs_.begin(), jobs_.end(), [](const Job& job) { return job.is_generating(); });
  speculator_.start_step(left);
  for (Job& job : jobs_) {
    if (!job.is_generating()) continue;
    if (settings_.speculates)
      attempt(job, [&] { job.draft(speculator_, pool_, kMostScoredRows - work.step.rows() - left); });
    add_rows(job, 1, work);
    --left;
  }
  work.generating = work.jobs.size();
}

void Scheduler::add_prompts(Work& work) {
  const Cluster& cluster = supervisor_.cluster();
  const auto chunk_of = [&](size_t rows) {
    return ceil_div(rows, prompt_chunks(cluster.spec(), cluster.plan(), rows));
  };
  const size_t most_rows =
      work.jobs.empty() ? chunk_of(64 * kMostStepRows) : work.step.rows() + kPromptRowsAmongStreams;
  size_t may_start = kMostRunning - running();
  for (Job& job : jobs_) {
    if (work.step.rows() == most_rows || work.step.scored_rows() == kMostScoredRows) return;
    if (job.has_ended() || std::ranges::contains(work.jobs, &job)) continue;
    if (!job.is_running()) {
      const bool is_new = job.rows_at_start() == 0;
      if (may_start-- == 0 || !job.start(pool_, page_copies_)) return;
      if (is_new) {
        totals_.prompt_tokens += job.rows().size();
        totals_.cached_tokens += job.ending().cached_tokens;
      }
    }
    add_rows(job, std::min(chunk_of(job.rows_at_start()), most_rows - work.step.rows()), work);
  }
}

void Scheduler::add_rows(Job& job, size_t most, Work& work) {
  attempt(job, [&] {
    job.add_rows(most, work.step, work.input);
    work.jobs.push_back(&job);
  });
}

void Scheduler::forget_cache() {
  for (Job& job : jobs_) job.pause(pool_);
  pool_ = PagePool(pool_.size());
  page_copies_.clear();
  ++totals_.reloads;
}

void Scheduler::recover(const LinkError& cause) {
  forget_cache();
  failure_.empty() ? supervisor_.recover(cause) : supervisor_.try_again();
  failure_.clear();
}

void Scheduler::fail_all(const std::string& error) {
  failure_ = error;
  for (Job& job : jobs_) job.end(Ending::Reason::Failed, error);
}

void Scheduler::drop_ended_jobs() {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    if (!job->has_ended()) {
      ++job;
      continue;
    }
    totals_.drafted_tokens += job->ending().drafted_tokens;
    totals_.accepted_tokens += job->ending().accepted_tokens;
    job->pause(pool_);
    job->report_end();
    job = jobs_.erase(job);
  }
}

}  // namespace dllama
