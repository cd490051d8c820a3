#include "root/cluster/supervisor.h"

#include <algorithm>
#include <numeric>

#include "common/system/report.h"
#include "root/cluster/planner.h"

namespace dllama {
namespace {

/// How long the workers are waited for when the model does not fit without them.
constexpr auto kReturnLimit = std::chrono::seconds(10);
constexpr Clock::duration kLongestSearchInterval = std::chrono::minutes(5);

}  // namespace

Supervisor::Supervisor(LocalNode& local, const Model& model, Settings settings, Planner planner)
    : local_(local),
      model_(model),
      settings_(std::move(settings)),
      planner_(std::move(planner)),
      nodes_(std::make_unique<Nodes>(local, settings_.workers, settings_.links)),
      ranks_(nodes_->size()) {
  std::ranges::iota(ranks_, 0);
  plans_[ranks_] = planner_(*nodes_, ranks_);
  try {
    load();
  } catch (const LinkError& failure) {
    recover(failure);
  }
}

void Supervisor::load() {
  if (!plans_.contains(ranks_)) plans_[ranks_] = planner_(*nodes_, ranks_);
  cluster_ = std::make_unique<Cluster>(*nodes_, model_, plans_[ranks_]);
}

void Supervisor::recover(const LinkError& failure) {
  if (!settings_.recovers) throw failure;
  notice("Recovering, since {}", failure.what());
  reload(failure.what(), kReturnLimit);
}

void Supervisor::try_again() {
  loads_without_progress_ = 0;
  reload("workers are missing", {});
}

void Supervisor::reconnect(size_t most_workers) {
  cluster_.reset();
  nodes_.reset();
  if (search_.valid()) search_.get();  // it may hold a worker
  nodes_ = std::make_unique<Nodes>(local_, std::vector<Address>(), settings_.links);
  ranks_ = {0};
  for (const size_t index : nodes_->add_those_that_answer(settings_.workers, most_workers)) ranks_.push_back(index + 1);
}

void Supervisor::reload(std::string cause, Clock::duration patience) {
  for (Clock::time_point deadline = Clock::now() + patience;;) {
    // Workers may answer and still fail, as when they cannot reach each other. So after two tries, fewer are used.
    const size_t left_out = std::max<size_t>(loads_without_progress_, 1) - 1;
    reconnect(settings_.workers.size() - std::min(left_out, settings_.workers.size()));
    try {
      load();
      break;
    } catch (const LinkError& failure) {
      notice("Recovering, since {}", cause = failure.what());
      ++loads_without_progress_;
      deadline = Clock::now() + patience;
    } catch (const DoesNotFit& refusal) {
      if (Clock::now() > deadline) throw Error("{}, and on the nodes that are left {}", cause, refusal.what());
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
    }
  }
  ++loads_without_progress_;
  if (Clock::now() - std::exchange(last_reload_, Clock::now()) > 2 * kLongestSearchInterval)
    search_interval_ = kFirstSearchInterval;
  next_search_ = Clock::now() + search_interval_;
  notice("Going on with {} of {} workers", ranks_.size() - 1, settings_.workers.size());
}

std::vector<Address> Supervisor::missing_workers() const {
  std::vector<Address> missing;
  for (size_t index = 0; index < settings_.workers.size(); ++index) {
    if (!std::ranges::contains(ranks_, index + 1)) missing.push_back(settings_.workers[index]);
  }
  return missing;
}

bool Supervisor::take_back_workers() {
  if (ranks_.size() > settings_.workers.size() || Clock::now() < next_search_) return false;
  if (!search_.valid()) {
    search_ = std::async(std::launch::async, [missing = missing_workers(), links = settings_.links] {
      return any_worker_answers(missing, links);
    });
  }
  if (search_.wait_for(Clock::duration::zero()) != std::future_status::ready) return false;
  next_search_ = Clock::now() + search_interval_;
  if (!search_.get()) return false;
  // Loading costs time, so a worker that keeps coming and going is looked for less and less often.
  search_interval_ = std::min(2 * search_interval_, kLongestSearchInterval);
  notice("A worker is back");
  loads_without_progress_ = 0;
  reload("a worker came back and left again", kReturnLimit);
  return true;
}

}  // namespace dllama
