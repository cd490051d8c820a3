#include "root/api/dispatcher.h"

#include "common/model/footprint.h"
#include "root/api/api_error.h"
#include "root/api/api_limits.h"

namespace dllama {

Dispatcher::Dispatcher(Scheduler& scheduler, Status status, ShareOf share_of)
    : scheduler_(scheduler), share_of_(share_of), status_(std::move(status)) {
  status_.context = scheduler.context();
  publish();
}

void Dispatcher::run() {
  for (;;) {
    take_requests();
    scheduler_.step();
    publish();
    for (const auto& [ticket, ending] : ended_) ticket->end(ending);
    ended_.clear();
  }
}

void Dispatcher::check_room() const {
  const std::lock_guard lock(mutex_);
  check_room_locked();
}

void Dispatcher::check_room_locked() const {
  if (!status_.failure.empty()) throw ApiError(503, "model_not_loaded", status_.failure);
  if (open_requests_ >= kMostRequests) {
    throw ApiError(429, "queue_full", fmt::format("{} requests are running or waiting; try again", kMostRequests));
  }
}

void Dispatcher::submit(Request request, const std::shared_ptr<Ticket>& ticket) {
  request.on_token = [ticket](const Generated& generated) { return ticket->add(generated); };
  request.is_cancelled = [ticket] { return ticket->is_cancelled(); };
  request.on_end = [this, ticket](const Ending& ending) { ended_.emplace_back(ticket, ending); };
  {
    const std::lock_guard lock(mutex_);
    check_room_locked();
    inbox_.push_back(std::move(request));
    ++open_requests_;
  }
  arrival_.notify_one();
}

Status Dispatcher::status() const {
  const std::lock_guard lock(mutex_);
  Status status = status_;
  status.waiting = open_requests_ - status.running;
  return status;
}

void Dispatcher::take_requests() {
  std::unique_lock lock(mutex_);
  if (scheduler_.is_idle()) arrival_.wait_for(lock, std::chrono::seconds(1), [&] { return !inbox_.empty(); });
  std::vector<Request> requests = std::exchange(inbox_, {});
  lock.unlock();
  for (Request& request : requests) scheduler_.add(std::move(request));
}

void Dispatcher::publish() {
  const std::lock_guard lock(mutex_);
  open_requests_ -= ended_.size();
  for (const auto& [ticket, ending] : ended_) {
    ++status_.requests;
    status_.cancelled_requests += ending.reason == Ending::Reason::Cancelled ? 1 : 0;
    status_.failed_requests += ending.reason == Ending::Reason::Failed ? 1 : 0;
  }
  if (!scheduler_.failure().empty() || scheduler_.totals().reloads != status_.totals.reloads) status_.nodes.clear();
  status_.failure = scheduler_.failure();
  status_.totals = scheduler_.totals();
  status_.running = scheduler_.running();
  status_.kv_pages = scheduler_.pages().size();
  status_.kv_pages_in_use = scheduler_.pages().in_use();
  if (!status_.failure.empty()) return;

  if (status_.nodes.empty()) describe_nodes();
  const Cost& cost = status_.totals.cost;
  const std::vector<double>& compute_seconds = scheduler_.supervisor().cluster().compute_seconds();
  for (size_t rank = 0; rank < status_.nodes.size(); ++rank) {
    NodeStatus& node = status_.nodes[rank];
    // The root also encodes images, drafts and samples, outside its shard.
    node.compute_seconds =
        rank == 0 ? cost.inference_seconds() - cost_at_load_.inference_seconds() : compute_seconds[rank];
    // Time is booked a little apart while several steps are in flight, and a total must not fall.
    node.wait_seconds = std::max(node.wait_seconds, cost.seconds - cost_at_load_.seconds - node.compute_seconds);
  }
}

void Dispatcher::describe_nodes() {
  const Cluster& cluster = scheduler_.supervisor().cluster();
  const Plan& plan = cluster.plan();
  for (const Node& node : scheduler_.supervisor().nodes().list()) {
    const size_t rank = status_.nodes.size();
    status_.nodes.push_back({node.name, node.info, share_of_(cluster.spec(), plan, rank),
                             memory_needed(cluster.spec(), plan.shards[rank], plan.kv_pages),
                             gpu_memory_needed(cluster.spec(), plan.shards[rank], plan.kv_pages)});
  }
  status_.splits_layers = !plan.has_one_stage();
  cost_at_load_ = status_.totals.cost;
}

}  // namespace dllama
