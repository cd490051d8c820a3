#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "common/net/discovery.h"
#include "common/net/handshake.h"
#include "common/net/tcp.h"
#include "worker/trusted_roots.h"

namespace dllama {

struct Caller {
  std::unique_ptr<Channel> channel;
  Address address;
  /// The fingerprint of the key that it proved to hold.
  std::string key;
  Greeting greeting;
};

/// Answers the worker's port from a thread of its own, so that callers hear back at once however busy the worker is,
/// and one that says nothing holds nobody up. It lets in one trusted root at a time, and that root's other workers.
class Reception {
 public:
  Reception(const Address& address, std::vector<std::string> named_roots, std::function<NodeInfo()> describe_node);
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;
  ~Reception();

  [[nodiscard]] const Listener& listener() const { return listener_; }
  [[nodiscard]] const Identity& identity() const { return identity_; }

  /// Ends the previous root's session, and waits for the next root.
  Caller next_root();
  /// Another worker of the present session, unless none has called by the deadline.
  std::optional<Caller> next_peer(Clock::time_point deadline);

 private:
  struct Visitor {
    /// Becomes the caller's channel once TLS is up.
    std::unique_ptr<TlsLink> link;
    int descriptor;
    Caller caller;
    Clock::time_point arrival;
    bool greeted = false;
  };

  struct Session {
    uint64_t id;
    std::string root_host;
  };

  void answer_calls();
  void accept_visitor();
  /// Returns whether the visitor has been dealt with.
  bool attend(Visitor& visitor);
  bool greet(Visitor& visitor);
  bool admit(Visitor& visitor);

  Identity identity_;
  RootPolicy policy_;
  Listener listener_;
  /// Null for a worker that only its own machine can reach.
  std::unique_ptr<Beacon> beacon_;
  std::function<NodeInfo()> describe_node_;
  std::list<Visitor> visitors_;

  std::mutex mutex_;
  std::condition_variable admitted_;
  std::optional<Session> session_;
  std::optional<Caller> root_;
  std::deque<Caller> peers_;

  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace dllama
