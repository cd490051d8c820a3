#include "root/api/routes.h"

#include <algorithm>
#include <array>

#include "root/api/answer_writer.h"
#include "root/api/api_json.h"
#include "root/api/page/page.h"

namespace dllama {
namespace {

constexpr std::chrono::milliseconds kLongestSilence{2000};
constexpr size_t kLargeBody = size_t{256} << 10U;
constexpr std::string_view kOneModel = "/v1/models/";

enum class Resource : uint8_t { Page, Health, Metrics, Cluster, Models, Chat, Text };

struct Endpoint {
  std::string_view method;
  std::string_view path;
  Resource resource;
  bool needs_key = true;
};

constexpr std::array<Endpoint, 7> kEndpoints{{
    {"GET", "/", Resource::Page, false},
    {"GET", "/health", Resource::Health, false},
    {"GET", "/metrics", Resource::Metrics},
    {"GET", "/cluster", Resource::Cluster},
    {"GET", "/v1/models", Resource::Models},
    {"POST", "/v1/chat/completions", Resource::Chat},
    {"POST", "/v1/completions", Resource::Text},
}};

const Endpoint& endpoint_of(const HttpRequest& request) {
  const std::string path = request.path.starts_with(kOneModel) ? "/v1/models" : request.path;
  const auto* found = std::ranges::find(kEndpoints, path, &Endpoint::path);
  if (found == kEndpoints.end()) {
    std::string paths;
    for (const Endpoint& endpoint : kEndpoints) paths.append(" ").append(endpoint.path);
    throw ApiError(404, "unknown_url", fmt::format("there is no {}; this server has{}", path.substr(0, 100), paths));
  }
  if (request.method != found->method && request.method != "OPTIONS") {
    throw ApiError(405, "method_not_allowed", fmt::format("{} takes only {}", path, found->method));
  }
  return *found;
}

}  // namespace

/// A request that is with the scheduler, and is cancelled when this goes.
class Routes::Answer {
 public:
  Answer(const ApiRequest& request, const ServedModel& model, size_t prompt_tokens, int socket)
      : ticket_(std::make_shared<Ticket>(
            AnswerReader(request.format, request.stops, model.tokenizer.vocabulary(),
                         std::holds_alternative<Chat>(request.input) ? LeadingSpace::Drop : LeadingSpace::Keep),
            request.streams)),
        writer_(request, model.name, prompt_tokens, model.tokenizer),
        socket_(socket),
        streams_(request.streams) {}
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer() { ticket_->cancel(); }

  [[nodiscard]] const std::shared_ptr<Ticket>& ticket() const { return ticket_; }
  [[nodiscard]] bool streams() const { return streams_; }
  [[nodiscard]] std::string opening() const { return writer_.opening(); }

  /// Waits for something to send. Empty after the end.
  std::string next() {
    for (const Clock::time_point start = Clock::now(); !has_ended_;) {
      const std::optional<News> news = ticket_->await(socket_, kLongestSilence);
      if (!news) throw ApiError(400, "connection_closed", "the client closed its side of the connection");
      has_ended_ = news->ending.has_value();
      if (std::string text = writer_.write(*news); !text.empty()) return text;
      if (streams_ && Clock::now() - start >= kLongestSilence) return std::string(kKeepAlive);
    }
    return "";
  }

 private:
  std::shared_ptr<Ticket> ticket_;
  AnswerWriter writer_;
  int socket_;
  bool streams_;
  bool has_ended_ = false;
};

Routes::Routes(ApiSettings settings, const ServedModel& model, Dispatcher& dispatcher)
    : settings_(std::move(settings)),
      model_(model),
      dispatcher_(dispatcher),
      preparer_(model, dispatcher.status().context) {}

void Routes::admit(const HttpRequest& request) {
  settings_.access.check_site(request.headers);
  const Endpoint& endpoint = endpoint_of(request);
  if (endpoint.needs_key && request.method != "OPTIONS") settings_.access.check_key(request.headers);
  if (const auto coding = request.headers.find("content-encoding");
      coding != request.headers.end() && coding->second != "identity") {
    throw ApiError(415, "unsupported_encoding", "this server takes no Content-Encoding; send the body as it is");
  }
  if (request.method == "POST") return dispatcher_.check_room();
  if (request.headers.contains("transfer-encoding") ||
      (request.headers.contains("content-length") && request.headers.at("content-length") != "0")) {
    throw ApiError(400, "unexpected_body", fmt::format("{} takes no body", request.method));
  }
}

HttpResponse Routes::respond(HttpRequest& request) {
  const Endpoint& endpoint = endpoint_of(request);
  if (request.method == "OPTIONS") return {204, "", {{"Allow", fmt::format("{}, OPTIONS", endpoint.method)}}};
  switch (endpoint.resource) {
    case Resource::Page:
      return {
          200,
          std::string(chat_page()),
          {{"Content-Type", "text/html; charset=utf-8"}, {"Content-Security-Policy", std::string(chat_page_policy())}}};
    case Resource::Health:
      if (!dispatcher_.status().failure.empty())
        throw ApiError(503, "model_not_loaded", "the model is not loaded; /cluster says why");
      return {200, R"({"status":"ok"})"};
    case Resource::Metrics:
      return {200,
              to_metrics(dispatcher_.status(), model_.vision),
              {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}};
    case Resource::Cluster:
      return {200, to_cluster_json(dispatcher_.status())};
    case Resource::Models:
      return describe_model(request.path);
    case Resource::Chat:
    case Resource::Text:
      break;
  }
  return complete(request, endpoint.resource == Resource::Chat ? Route::Chat : Route::Text);
}

HttpHeaders Routes::common_headers(const HttpRequest& request) const {
  HttpHeaders headers = settings_.access.cors_headers(request.headers);
  headers.insert({{"Cache-Control", "no-store"},
                  {"X-Content-Type-Options", "nosniff"},
                  {"Cross-Origin-Resource-Policy", "same-origin"}});
  return headers;
}

HttpResponse Routes::complete(HttpRequest& http, Route route) {
  const std::shared_ptr<Answer> answer = start_answer(http, route);
  if (!answer->streams()) return {200, answer->next()};
  return {200,
          answer->opening(),
          {{"Content-Type", "text/event-stream; charset=utf-8"}, {"X-Accel-Buffering", "no"}},
          [answer] { return answer->next(); }};
}

std::shared_ptr<Routes::Answer> Routes::start_answer(HttpRequest& http, Route route) {
  std::unique_lock turn(large_body_, std::defer_lock);
  if (http.body.text().size() > kLargeBody) turn.lock();
  SamplerSettings defaults = settings_.sampler;
  if (!settings_.has_seed) defaults.seed = random_bits();
  ApiRequest request = parse_request(http.body.text(), route, defaults);
  http.body.drop();
  Request prepared = preparer_.prepare(request);
  auto answer = std::make_shared<Answer>(request, model_, prepared.prompt.tokens.size(), http.socket);
  dispatcher_.submit(std::move(prepared), answer->ticket());
  return answer;
}

HttpResponse Routes::describe_model(std::string_view path) const {
  const ApiJson model{{"id", model_.name},
                      {"object", "model"},
                      {"created", started_},
                      {"owned_by", "dllama"},
                      {"max_model_len", dispatcher_.status().context}};
  if (path.size() <= kOneModel.size()) return {200, to_text({{"object", "list"}, {"data", ApiJson::array({model})}})};
  if (path.substr(kOneModel.size()) != model_.name)
    throw ApiError(404, "model_not_found", "this server has only " + model_.name, "model");
  return {200, to_text(model)};
}

}  // namespace dllama
