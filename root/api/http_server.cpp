#include "root/api/http_server.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <atomic>

#include "common/system/function_ref.h"
#include "common/system/report.h"
#include "root/api/api_json.h"
#include "root/api/api_limits.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

std::atomic<size_t> buffered_bytes{0};

ApiError body_too_large() {
  return {413, "request_too_large", fmt::format("the body is over the limit of {} MB", kMostBodyBytes >> 20U)};
}

/// They come of joining a base URL and a path.
std::string without_spare_slashes(std::string path) {
  path.erase(std::ranges::unique(path, [](char a, char b) { return a == '/' && b == '/'; }).begin(), path.end());
  if (path.size() > 1 && path.back() == '/') path.pop_back();
  return path;
}

/// One request, from its headers to the end of its response.
class Transaction {
 public:
  Transaction(HttpHandler& handler, MHD_Connection* connection, const char* path, std::string_view method)
      : handler_(handler), connection_(connection) {
    request_.method = method == "HEAD" ? "GET" : method;
    request_.path = without_spare_slashes(path);
    request_.socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const MHD_KeyValueIterator add = [](void* headers, MHD_ValueKind, const char* name, const char* value) {
      static_cast<HttpHeaders*>(headers)->emplace(lower_case(name), value != nullptr ? value : "");
      return MHD_YES;
    };
    MHD_get_connection_values(connection, MHD_HEADER_KIND, add, &request_.headers);
  }

  /// A refused body of an allowed size is still read and thrown away: a client that is cut off may miss the refusal.
  bool start() {
    attempt([&] { handler_.admit(request_); });
    const auto length = request_.headers.find("content-length");
    if (length == request_.headers.end() || std::strtoull(length->second.c_str(), nullptr, 10) <= kMostBodyBytes)
      return true;
    attempt([] { throw body_too_large(); });
    return send();
  }

  bool receive(std::string_view bytes) {
    received_ += bytes.size();
    attempt([&] { request_.body.append(bytes); });
    return received_ <= 2 * kMostBodyBytes;
  }

  bool answer() {
    // The time that an answer takes is not the client's idle time.
    MHD_set_connection_option(connection_, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    attempt([&] { response_ = handler_.respond(request_); });
    MHD_set_connection_option(connection_, MHD_CONNECTION_OPTION_TIMEOUT, kIdleSeconds);
    return send();
  }

 private:
  /// Does nothing once the request is refused.
  void attempt(FunctionRef<void()> action) {
    if (is_refused_) return;
    try {
      action();
    } catch (const ApiError& error) {
      refuse(error);
    } catch (const std::exception& failure) {
      notice("A request failed: {}", printable(failure.what()));
      refuse({500, "internal_error", failure.what()});
    }
  }

  void refuse(const ApiError& error) {
    is_refused_ = true;
    request_.body.drop();
    response_ = {error.status(), error_text(error)};
    if (error.status() == 401) response_.headers["WWW-Authenticate"] = "Bearer";
    if (error.status() == 429 || error.status() == 503) response_.headers["Retry-After"] = "1";
  }

  bool send() {
    response_.headers.merge(handler_.common_headers(request_));
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
        response_.more
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 4096, read_stream, this, nullptr)
            : MHD_create_response_from_buffer(response_.body.size(), response_.body.data(), MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    if (!response) return false;
    for (const auto& [name, value] : response_.headers)
      MHD_add_response_header(response.get(), name.c_str(), value.c_str());
    return MHD_queue_response(connection_, response_.status, response.get()) == MHD_YES;
  }

  static ssize_t read_stream(void* context, uint64_t /*position*/, char* buffer, size_t room) try {
    Transaction& self = *static_cast<Transaction*>(context);
    std::string& part = self.response_.body;
    if (self.sent_of_part_ == part.size()) {
      part = self.response_.more();
      self.sent_of_part_ = 0;
      if (part.empty()) return MHD_CONTENT_READER_END_OF_STREAM;
    }
    const size_t count = part.copy(buffer, room, self.sent_of_part_);
    self.sent_of_part_ += count;
    return static_cast<ssize_t>(count);
  } catch (const std::exception&) {
    return MHD_CONTENT_READER_END_WITH_ERROR;
  }

  HttpHandler& handler_;
  MHD_Connection* connection_;
  HttpRequest request_;
  HttpResponse response_;
  size_t received_ = 0;
  size_t sent_of_part_ = 0;
  bool is_refused_ = false;
};

/// Called for the headers, for each part of the body, and once more at its end.
MHD_Result on_request(void* handler, MHD_Connection* connection, const char* path, const char* method,
                      const char* /*version*/, const char* bytes, size_t* size, void** context) try {
  auto* transaction = static_cast<Transaction*>(*context);
  if (transaction == nullptr) {
    *context = transaction = new Transaction(*static_cast<HttpHandler*>(handler), connection, path, method);
    return transaction->start() ? MHD_YES : MHD_NO;
  }
  const bool goes_on = *size > 0 ? transaction->receive({bytes, std::exchange(*size, 0)}) : transaction->answer();
  return goes_on ? MHD_YES : MHD_NO;
} catch (const std::exception&) {
  return MHD_NO;
}

void on_completed(void* /*handler*/, MHD_Connection* /*connection*/, void** context,
                  MHD_RequestTerminationCode /*cause*/) {
  delete static_cast<Transaction*>(std::exchange(*context, nullptr));
}

}  // namespace

void HttpBody::append(std::string_view bytes) {
  if (text_.size() + bytes.size() > kMostBodyBytes) throw body_too_large();
  text_ += bytes;
  if (buffered_bytes.fetch_add(bytes.size()) + bytes.size() > kMostBufferedBytes) {
    throw ApiError(429, "server_busy",
                   fmt::format("over {} MB of requests are arriving at once; try again", kMostBufferedBytes >> 20U));
  }
}

void HttpBody::drop() {
  buffered_bytes -= text_.size();
  std::string().swap(text_);
}

HttpServer::HttpServer(const Listener& listener, HttpHandler& handler) : daemon_(nullptr, MHD_stop_daemon) {
  const int socket = fcntl(listener.descriptor(), F_DUPFD_CLOEXEC, 0);  // the library closes it
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // connections inherit it
  constexpr unsigned kFlags =
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC;
  // clang-format off
  if (socket >= 0) daemon_.reset(MHD_start_daemon(kFlags, 0, nullptr, nullptr, on_request, &handler,
      MHD_OPTION_LISTEN_SOCKET, socket,
      MHD_OPTION_NOTIFY_COMPLETED, on_completed, nullptr,
      MHD_OPTION_CONNECTION_LIMIT, kMostConnections,
      MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMostHeaderBytes,
      MHD_OPTION_END));
  // clang-format on
  if (!daemon_) throw Error("cannot serve on {}: {}", listener.address().text(), last_system_error());
}

}  // namespace dllama
