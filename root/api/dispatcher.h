#pragma once

#include <condition_variable>

#include "root/api/status.h"
#include "root/api/ticket.h"

namespace dllama {

/// Runs a scheduler on one thread for requests that come from any.
class Dispatcher {
 public:
  using ShareOf = double (*)(const ModelSpec& spec, const Plan& plan, size_t rank);

  /// `status` gives what the scheduler does not know: the model's name, and whether it has vision.
  Dispatcher(Scheduler& scheduler, Status status, ShareOf share_of);

  /// On the thread that owns the scheduler.
  [[noreturn]] void run();

  /// Throws ApiError if the model is not loaded or the queue is full.
  void check_room() const;
  /// Sets the request's functions to serve the ticket. Throws as check_room does.
  void submit(Request request, const std::shared_ptr<Ticket>& ticket);
  /// As of the latest step. It counts every answer that has ended.
  [[nodiscard]] Status status() const;

 private:
  void check_room_locked() const;
  void take_requests();
  void publish();
  void describe_nodes();

  Scheduler& scheduler_;
  ShareOf share_of_;
  /// In the latest step.
  std::vector<std::pair<std::shared_ptr<Ticket>, Ending>> ended_;
  Cost cost_at_load_;

  mutable std::mutex mutex_;
  std::condition_variable arrival_;
  std::vector<Request> inbox_;
  size_t open_requests_ = 0;
  Status status_;
};

}  // namespace dllama
