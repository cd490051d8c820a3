#pragma once

#include <ctime>
#include <mutex>

#include "root/api/access.h"
#include "root/api/dispatcher.h"
#include "root/api/preparer.h"

namespace dllama {

struct ApiSettings {
  Access access;
  /// For what a request leaves out.
  SamplerSettings sampler;
  /// Otherwise a request without a seed gets a random one.
  bool has_seed = false;
};

/// The API, the page and the status.
class Routes : public HttpHandler {
 public:
  /// The model and the dispatcher must outlive it.
  Routes(ApiSettings settings, const ServedModel& model, Dispatcher& dispatcher);

  void admit(const HttpRequest& request) override;
  HttpResponse respond(HttpRequest& request) override;
  [[nodiscard]] HttpHeaders common_headers(const HttpRequest& request) const override;

 private:
  class Answer;

  HttpResponse complete(HttpRequest& http, Route route);
  std::shared_ptr<Answer> start_answer(HttpRequest& http, Route route);
  [[nodiscard]] HttpResponse describe_model(std::string_view path) const;

  ApiSettings settings_;
  const ServedModel& model_;
  Dispatcher& dispatcher_;
  Preparer preparer_;
  /// Held while a large body is parsed, tokenised and decoded, which bounds the memory and the cores that this takes.
  std::mutex large_body_;
  std::time_t started_ = std::time(nullptr);
};

}  // namespace dllama
