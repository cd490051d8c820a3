// A real `dllama serve` on a free loopback port, and a client for it.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "common/net/tcp.h"
#include "tests/support/process.h"

namespace dllama {

struct HttpReply {
  long status = 0;
  std::string headers;
  std::string body;

  [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(body); }
  /// A stream's events. Throws unless each is valid UTF-8 and JSON, and [DONE] ends them.
  [[nodiscard]] std::vector<nlohmann::json> events() const;
};

struct HttpCall {
  std::string path;
  /// Makes it a POST.
  std::optional<std::string> body;
  Words headers;
  std::string method;
  /// Gets the body so far, and returns false to hang up.
  std::function<bool(const std::string&)> on_data;
};

class ApiServer {
 public:
  explicit ApiServer(const Words& flags, const Words& variables = {});

  Process* operator->() { return &process_; }
  [[nodiscard]] const Address& address() const { return address_; }

  [[nodiscard]] HttpReply send(const HttpCall& call) const;
  /// Sends a POST on a connection that nobody reads, and that hangs up when it goes.
  [[nodiscard]] Connection send_and_hold(const std::string& path, const std::string& body) const;
  /// Waits until /metrics has that line. Throws after a minute.
  void await_metric(const std::string& name, size_t value) const;

 private:
  Process process_;
  Address address_;
};

}  // namespace dllama
