// HTTP/1.1, with a thread for each connection.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/net/tcp.h"
#include "root/api/api_error.h"

struct MHD_Daemon;

namespace dllama {

using HttpHeaders = std::map<std::string, std::string>;

/// Counts against kMostBufferedBytes until it is dropped.
class HttpBody {
 public:
  HttpBody() = default;
  HttpBody(const HttpBody&) = delete;
  HttpBody& operator=(const HttpBody&) = delete;
  ~HttpBody() { drop(); }

  [[nodiscard]] std::string_view text() const { return text_; }
  /// Throws ApiError if there is no room.
  void append(std::string_view bytes);
  void drop();

 private:
  std::string text_;
};

struct HttpRequest {
  /// GET for HEAD too.
  std::string method;
  std::string path;
  /// By their names in lower case.
  HttpHeaders headers;
  HttpBody body;
  /// Only to see whether the client is still there.
  int socket = -1;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  HttpHeaders headers{{"Content-Type", "application/json"}};
  /// If given, it is called for further parts of the body, each of which is sent at once, until it gives an empty one.
  std::function<std::string()> more;
};

/// Called on the connections' threads, which it may block.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Before the body is read. Throws ApiError.
  virtual void admit(const HttpRequest& request) = 0;
  /// Throws ApiError.
  virtual HttpResponse respond(HttpRequest& request) = 0;
  /// For every response, a refusal too.
  [[nodiscard]] virtual HttpHeaders common_headers(const HttpRequest& request) const = 0;
};

/// Serves for as long as it lives. The handler must outlive it.
class HttpServer {
 public:
  HttpServer(const Listener& listener, HttpHandler& handler);

 private:
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace dllama
