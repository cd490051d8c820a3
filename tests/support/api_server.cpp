#include "tests/support/api_server.h"

#include <curl/curl.h>

#include <sstream>
#include <thread>

namespace dllama {

std::vector<nlohmann::json> HttpReply::events() const {
  if (!body.ends_with("\n\ndata: [DONE]\n\n")) throw Error("the stream does not end with [DONE]: {}", body);
  std::vector<nlohmann::json> events;
  std::istringstream lines(body.substr(0, body.rfind("data:")));
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && line[0] != ':') events.push_back(nlohmann::json::parse(line.substr(sizeof "data:")));
  }
  return events;
}

ApiServer::ApiServer(const Words& flags, const Words& variables)
    : process_(Words{"serve", "--port", "0", "--nthreads", "1"} + flags, variables + Words{"DLLAMA_API_KEY="}),
      address_{"127.0.0.1", parse_address(process_.await_output("Listening on ")).port} {}

HttpReply ApiServer::send(const HttpCall& call) const {
  using Sink = std::function<bool(std::string_view)>;
  HttpReply reply;
  Sink take_header = [&](std::string_view bytes) { return !reply.headers.append(bytes).empty(); };
  Sink take_body = [&](std::string_view bytes) {
    reply.body += bytes;
    return !call.on_data || call.on_data(reply.body);
  };
  const curl_write_callback pour = [](char* bytes, size_t, size_t size, void* sink) -> size_t {
    return (*static_cast<Sink*>(sink))({bytes, size}) ? size : 0;
  };
  curl_slist* headers = nullptr;
  for (const std::string& header : call.headers) headers = curl_slist_append(headers, header.c_str());

  CURL* curl = curl_easy_init();
  curl_easy_setopt(curl, CURLOPT_URL, ("http://" + address_.text() + call.path).c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 120L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, pour);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &take_header);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, pour);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &take_body);
  if (call.body) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body->c_str());
  if (!call.method.empty()) curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call.method.c_str());
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  curl_easy_cleanup(curl);
  curl_slist_free_all(headers);
  if (result != CURLE_OK && result != CURLE_WRITE_ERROR) throw Error("{}: {}", call.path, curl_easy_strerror(result));
  return reply;
}

Connection ApiServer::send_and_hold(const std::string& path, const std::string& body) const {
  Connection connection = connect_tcp(address_, std::chrono::seconds(10));
  const std::string request =
      fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
  for (auto left = std::as_bytes(std::span(request)); !left.empty();)
    left = left.subspan(connection.link->write_some(left));
  return connection;
}

void ApiServer::await_metric(const std::string& name, size_t value) const {
  const std::string line = fmt::format("\ndllama_{} {}\n", name, value);
  for (const Clock::time_point start = Clock::now();; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    const std::string metrics = send({"/metrics"}).body;
    if (metrics.contains(line)) return;
    if (seconds_since(start) > 60) throw Error("{} never became {}: {}", name, value, metrics);
  }
}

}  // namespace dllama
