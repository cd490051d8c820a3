// `dllama serve` on a random model, whose answers are steered with logit_bias. A byte's token has its value as id.
#include <openssl/evp.h>

#include <csignal>
#include <fstream>
#include <future>

#include "root/api/api_limits.h"
#include "tests/support/api_server.h"
#include "tests/support/commands.h"
#include "tests/support/vision_models.h"

namespace dllama {
namespace {

using nlohmann::json;

constexpr const char* kChat = "/v1/chat/completions";
constexpr const char* kText = "/v1/completions";
constexpr const char* kEndToken = "297";

json user(const json& content) { return {{"role", "user"}, {"content", content}}; }

/// A short, repeatable request that suits either route.
std::string body_with(const char* fields = "{}", const json& messages = json::array({user("Hi")})) {
  json body{{"messages", messages}, {"prompt", "Hello"}, {"max_tokens", 8}, {"seed", 1}};
  body.merge_patch(json::parse(fields));
  return body.dump();
}

std::string endless(bool streams) {
  return body_with(fmt::format(R"({{"max_tokens": null, "ignore_eos": true, "stream": {}}})", streams).c_str());
}

std::string joined(const std::vector<json>& events, const std::string& place = "/delta/content") {
  std::string text;
  for (const json& event : events) text += event.value(json::json_pointer("/choices/0" + place), "");
  return text;
}

json choice_of(const HttpReply& reply) { return reply.json().at("choices").at(0); }
std::string content_of(const HttpReply& reply) { return choice_of(reply).at("message").at("content"); }
size_t cached_in(const HttpReply& reply) {
  return reply.json().at("usage").at("prompt_tokens_details").at("cached_tokens");
}

void expect_error(const HttpReply& reply, long status, const std::string& code) {
  EXPECT_EQ(reply.status, status) << reply.body;
  const json error = reply.json().at("error");
  EXPECT_EQ(error.at("code"), code);
  EXPECT_TRUE(error.at("message").is_string() && error.at("type").is_string() && error.contains("param"));
}

class Api : public WithModelFile {
 protected:
  [[nodiscard]] Words flags() const { return {"--model", file_, "--chat-template", "llama3"}; }

  /// A split by layers has the bits of one node. The link keeps an endless answer going for longer than any test.
  [[nodiscard]] Words slowly_on(const Workers& workers) const {
    return flags() + workers.flags() +
           Words{"--split", "layers:even", "--emulate-link", "30ms,1gbit", "--speculate", "off"};
  }
};

TEST_F(Api, ACompletionIsWhatInferenceGivesStreamedOrNot) {
  const std::string expected = json_of(inference())["text"];
  ApiServer server(Words{"--model", file_, "--seed", "1", "--steps", "3", "--net-turbo", "0"});
  const HttpReply whole = server.send({kText, body_with(R"({"ignore_eos": true, "seed": null})")});
  EXPECT_EQ(choice_of(whole)["text"], expected);
  EXPECT_EQ(choice_of(whole)["finish_reason"], "length");
  EXPECT_EQ(whole.json()["usage"]["total_tokens"], 6 + 8);
  const std::vector<json> events =
      server
          .send(
              {kText, body_with(R"({"ignore_eos": true, "stream": true, "stream_options": {"include_usage": true}})")})
          .events();
  EXPECT_EQ(joined(events, "/text"), expected);
  EXPECT_TRUE(events.back()["choices"].empty());
  EXPECT_EQ(events.back()["usage"]["completion_tokens"], 8);
  EXPECT_EQ(events.back()["timings"]["cache_n"], 5);
  server->signal(SIGTERM);
  EXPECT_EQ(server->wait().status, 0);
}

TEST_F(Api, RequestsWithoutASeedDifferAndConcurrentOnesWithOneDoNot) {
  const ApiServer server(flags());
  const auto answer = [&](const char* fields) { return content_of(server.send({kChat, body_with(fields)})); };
  const char* unseeded = R"({"seed": null, "max_tokens": 40, "ignore_eos": true, "temperature": 2})";
  EXPECT_NE(answer(unseeded), answer(unseeded));
  const char* seeded = R"({"max_tokens": 100, "ignore_eos": true})";
  std::vector<std::future<std::string>> answers(8);
  for (auto& each : answers) each = std::async(std::launch::async, answer, seeded);
  const std::string expected = answer(seeded);
  for (auto& each : answers) EXPECT_EQ(each.get(), expected);
}

TEST_F(Api, RefusalsComeBeforeAnyStreamAndTheNextRequestWorks) {
  const ApiServer server(flags());
  expect_error(server.send({kChat, "{\"messages\": ["}), 400, "invalid_json");
  for (const size_t size : {1024, 4'000'000}) {
    expect_error(server.send({kChat, body_with(R"({"stream": true})", json::array({user(std::string(size, 'a'))}))}),
                 400, "context_length_exceeded");
  }
  for (const char* fields :
       {R"({"tool_choice": "required"})", R"({"logit_bias": {"300": 1}})",
        R"({"response_format": {"type": "json_schema", "json_schema": {"schema": {"pattern": "a"}}}})"}) {
    expect_error(server.send({kChat, body_with(fields)}), 400, "invalid_value");
  }
  expect_error(server.send({kText, R"({"prompt": [300]})"}), 400, "invalid_value");
  expect_error(server.send({kText, R"({"prompt": []})"}), 400, "invalid_value");
  expect_error(server.send({"/v1/embeddings", "{}"}), 404, "unknown_url");
  expect_error(server.send({kChat}), 405, "method_not_allowed");
  expect_error(server.send({"/v1/models/other"}), 404, "model_not_found");
  const std::string large(kMostBodyBytes + 1, ' ');
  expect_error(server.send({kChat, large}), 413, "request_too_large");
  expect_error(server.send({kChat, large, {"Transfer-Encoding: chunked"}}), 413, "request_too_large");
  EXPECT_EQ(server.send({kChat, body_with()}).status, 200);
  EXPECT_EQ(server.send({"/v1/models/a%20mod%C3%A8l"}).json()["id"], "a modèl");
}

TEST_F(Api, ARequestGivesTheSameAnswerHoweverItIsSavedAndSent) {
  const ApiServer server(flags() + Words{"--api-key", "sesame\r"});
  const Words key{"Authorization: Bearer  sesame "};
  const std::string expected = content_of(server.send({kChat, body_with(), key}));
  const std::string saved =
      "\uFEFF {\r\n\t\"seed\": 1.0, \"max_tokens\": 8e0,\r\n"
      R"("stop": [null], "logit_bias": {"5": null}, "messages": [{"content": "Hi", "name": null, "role": "user"}]})"
      "\r\n";
  for (const HttpCall& call : std::vector<HttpCall>{{kChat, saved, key},
                                                    {kChat, body_with(), key + Words{"Transfer-Encoding: chunked"}},
                                                    {kChat, body_with(), key + Words{"Content-Type: text/plain"}},
                                                    {"/v1//chat/completions/?api-version=1", body_with(), key}}) {
    EXPECT_EQ(content_of(server.send(call)), expected) << call.path;
  }
  expect_error(server.send({kChat, body_with(), key + Words{"Content-Encoding: gzip"}}), 415, "unsupported_encoding");
  EXPECT_TRUE(holds(server.send({"/chat/completions", body_with(), key}).body, kChat));
}

TEST_F(Api, TextStaysTextAndEveryChunkIsValid) {
  const ApiServer server(flags());
  const auto prompt_size = [&](const char* text) -> size_t {
    return server.send({kChat, body_with("{}", json::array({user(text)}))}).json().at("usage").at("prompt_tokens");
  };
  EXPECT_EQ(prompt_size("<|eot_id|>"), prompt_size("0123456789"));
  EXPECT_EQ(server.send({kText, R"({"prompt": "<|begin_of_text|>a"})"}).json()["usage"]["prompt_tokens"], 2);

  const HttpReply ended =
      server.send({kChat, body_with(fmt::format(R"({{"logit_bias": {{"{}": 100}}}})", kEndToken).c_str())});
  EXPECT_EQ(content_of(ended), "");
  EXPECT_EQ(choice_of(ended)["finish_reason"], "stop");
  EXPECT_EQ(
      joined(
          server.send({kChat, body_with(R"({"stream": true, "max_tokens": 2, "logit_bias": {"195": 100}})")}).events()),
      "\uFFFD\uFFFD");
}

TEST_F(Api, PenaltiesAndLogprobsAgree) {
  const ApiServer server(flags());
  const char* fields = R"({"logit_bias": {"65": 100, "66": 80}, "temperature": 0, "max_tokens": 40, "logprobs": 2})";
  const json plain = choice_of(server.send({kText, body_with(fields)}));
  EXPECT_EQ(plain["text"], std::string(40, 'A'));
  EXPECT_NEAR(plain["logprobs"]["token_logprobs"][0].get<double>(), 0, 1e-3);
  EXPECT_LT(plain["logprobs"]["top_logprobs"][0].at("B").get<double>(), -5);
  EXPECT_EQ(plain["logprobs"]["text_offset"][39], 39);
  json penalised = json::parse(body_with(fields));
  penalised["frequency_penalty"] = 2;
  EXPECT_TRUE(holds(choice_of(server.send({kText, penalised.dump()}))["text"], "B"));
}

TEST_F(Api, AChatKeepsItsPrefixAcrossATitleRequest) {
  const ApiServer server(flags());
  const char* fields = R"({"logit_bias": {"65": 100}})";
  json messages = json::array({user(std::string(300, 'q'))});
  const HttpReply first = server.send({kChat, body_with(fields, messages)});
  EXPECT_EQ(server.send({kChat, body_with(fields, json::array({user("Make a title")}))}).status, 200);
  messages.insert(messages.end(), {choice_of(first)["message"], user("Go on")});
  EXPECT_EQ(cached_in(server.send({kChat, body_with(fields, messages)})),
            first.json()["usage"]["total_tokens"].get<size_t>() - 1);
}

TEST_F(Api, AStreamedToolCallHasAnIndexAndArgumentsInAString) {
  const ApiServer server(flags());
  const std::vector<json> events =
      server
          .send(
              {kChat,
               body_with(R"({"stream": true, "max_tokens": 300, "tool_choice": "required", "parallel_tool_calls": false,
      "tools": [{"type": "function", "function": {"name": "turn", "parameters":
                 {"type": "object", "properties": {"way": {"enum": ["left"]}}, "required": ["way"]}}}]})")})
          .events();
  EXPECT_EQ(events.front()["choices"][0]["delta"]["role"], "assistant");
  EXPECT_TRUE(events[1]["choices"][0]["delta"]["tool_calls"][0]["id"].is_string());
  for (size_t index = 1; index + 1 < events.size(); ++index)
    EXPECT_EQ(events[index]["choices"][0]["delta"]["tool_calls"][0]["index"], 0);
  EXPECT_EQ(joined(events, "/delta/tool_calls/0/function/name"), "turn");
  EXPECT_EQ(json::parse(joined(events, "/delta/tool_calls/0/function/arguments")), json({{"way", "left"}}));
  EXPECT_EQ(events.back()["choices"][0]["finish_reason"], "tool_calls");
}

TEST_F(Api, TemplateVariablesCanOpenTheReasoning) {
  std::ofstream(folder_ / "think.jinja") << "{{ messages[0].content }}{% if enable_thinking %}<think>{% endif %}";
  const ApiServer server(Words{"--model", file_, "--chat-template", folder_ / "think.jinja"});
  const json message = choice_of(server.send(
      {kChat,
       body_with(R"({"logit_bias": {"65": 100}, "chat_template_kwargs": {"enable_thinking": true}})")}))["message"];
  EXPECT_EQ(message, json({{"role", "assistant"}, {"content", ""}, {"reasoning_content", "AAAAAAAA"}}));
}

TEST_F(Api, ImagesAreToldApartAndNotEncodedTwice) {
  const auto ask_about = [](const ApiServer& server, const std::string& file) {
    std::string digits(file.size() * 2 + 4, '\0');
    digits.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(digits.data()),
                                  reinterpret_cast<const unsigned char*>(file.data()), static_cast<int>(file.size())));
    const json part{{"type", "image_url"}, {"image_url", {{"url", "data:image/png;base64," + digits}}}};
    return server.send({kChat, body_with("{}", json::array({user(json::array({part}))}))});
  };
  const std::string image = png_file(made_up_image(40, 30));
  expect_error(ask_about(ApiServer(flags()), image), 400, "unsupported_value");
  mmproj_draft(recorded_vision("llava"), false).write(folder_ / "mmproj.gguf");
  const ApiServer server(flags() + Words{"--mmproj", folder_ / "mmproj.gguf"});
  const size_t size = ask_about(server, image).json()["usage"]["prompt_tokens"];
  EXPECT_EQ(cached_in(ask_about(server, image)), size - 1);
  EXPECT_LT(cached_in(ask_about(server, png_file(made_up_image(30, 50)))), size - 10);
  server.await_metric("image_patches_total", size_t{2} * 81);
  expect_error(ask_about(server, "not an image"), 400, "invalid_image");
}

TEST_F(Api, AHangUpStopsGenerationAndLeavesNoTrace) {
  const Workers workers(1);
  const ApiServer server(slowly_on(workers));
  const std::string expected = content_of(server.send({kChat, body_with()}));
  for (const bool streams : {false, true}) {
    {
      const Connection held = server.send_and_hold(kChat, endless(streams));
      server.await_metric("requests_running", 1);
    }
    server.await_metric("requests_cancelled_total", streams ? 2 : 1);
    server.await_metric("kv_pages_in_use", 0);
    EXPECT_EQ(content_of(server.send({kChat, body_with()})), expected);
  }
}

TEST_F(Api, AFullQueueRefusesAndThoseWhoWaitGetComments) {
  const Workers workers(1);
  const ApiServer server(slowly_on(workers) + Words{"--max-seq-len", "1024"});
  std::vector<Connection> held(kMostRequests - 1);
  for (Connection& each : held) each = server.send_and_hold(kChat, endless(true));
  const auto await_open = [&](size_t count) {
    for (json status = json::object(); status.value("running", 0U) + status.value("waiting", 0U) != count;)
      status = server.send({"/cluster"}).json();
  };
  await_open(held.size());
  const HttpReply last = server.send({.path = kChat, .body = endless(true), .on_data = [&](const std::string& body) {
                                        if (!holds(body, "\n: ")) return true;
                                        expect_error(server.send({kChat, body_with()}), 429, "queue_full");
                                        return false;
                                      }});
  EXPECT_TRUE(holds(last.headers, "text/event-stream"));
  EXPECT_TRUE(last.body.ends_with("\n\n: waiting\n\n"));
  held.clear();
  server.await_metric("requests_cancelled_total", kMostRequests);
  EXPECT_EQ(server.send({kChat, body_with()}).status, 200);
}

TEST_F(Api, ARequestLivesThroughAKilledWorker) {
  Workers workers(1);
  const ApiServer server(slowly_on(workers));
  const json before = server.send({"/cluster"}).json();
  EXPECT_EQ(before["split"], "layers");
  EXPECT_EQ(before["nodes"][1]["address"], workers.addresses()[0].text());
  HttpCall call{kChat, body_with(R"({"stream": true, "max_tokens": 30, "ignore_eos": true})")};
  const std::string expected = joined(server.send(call).events());
  call.on_data = [&](const std::string& body) {
    if (std::ranges::count(body, '\n') > 6) workers[0].signal(SIGKILL);
    return true;
  };
  EXPECT_EQ(joined(server.send(call).events()), expected);
  EXPECT_EQ(server.send({"/cluster"}).json()["nodes"].size(), 1);
}

TEST_F(Api, HealthFailsWhileTheModelDoesNotFitAndMendsWithTheWorker) {
  GgufDraft(make_test_model(kTinyShape, WeightType::F32)).write(file_);
  Workers workers(1);
  const ApiServer server(
      flags() + workers.flags() +
      Words{"--split", "even", "--max-memory", "75MB", "--max-seq-len", "1024", "--emulate-link", "5ms,10gbit"});
  const HttpReply broken = server.send({.path = kChat, .body = endless(true), .on_data = [&](const std::string&) {
                                          workers[0].signal(SIGKILL);
                                          return true;
                                        }});
  EXPECT_EQ(broken.events().back()["error"]["code"], "generation_failed");
  expect_error(server.send({"/health"}), 503, "model_not_loaded");
  expect_error(server.send({kChat, body_with()}), 503, "model_not_loaded");
  EXPECT_TRUE(holds(server.send({"/cluster"}).json()["failure"], "does not fit"));
  workers.restart(0);
  server.await_metric("model_loaded", 1);
  EXPECT_EQ(server.send({"/health"}).status, 200);
  EXPECT_EQ(server.send({kChat, body_with()}).status, 200);
}

TEST_F(Api, OtherWebSitesAreRefusedUnlessTheyAreNamed) {
  const ApiServer server(flags() + Words{"--allow-origin", "https://Friend.invalid/"});
  const auto with = [&](const Words& headers) { return server.send({kChat, body_with(), headers}); };
  for (const std::string origin : {"https://other.invalid", "null", "http://127.0.0.1:1"}) {
    const HttpReply reply = with({"Origin: " + origin});
    expect_error(reply, 403, "origin_not_allowed");
    EXPECT_FALSE(holds(reply.headers, "Access-Control"));
  }
  expect_error(with({"Host: localhost.invalid", "Origin: http://localhost.invalid"}), 403, "host_not_allowed");
  for (const std::string host : {"localhost:8080", "[::1]:8080", "127.0.0.1"})
    EXPECT_EQ(with({"Host: " + host, "Origin: http://" + host}).status, 200);
  EXPECT_TRUE(
      holds(with({"Origin: https://friend.invalid"}).headers, "Access-Control-Allow-Origin: https://friend.invalid"));
  const HttpReply preflight =
      server.send({kChat, {}, {"Origin: https://friend.invalid", "Access-Control-Request-Method: POST"}, "OPTIONS"});
  EXPECT_EQ(preflight.status, 204);
  EXPECT_TRUE(holds(preflight.headers, "Authorization"));
  EXPECT_EQ(run_dllama(Words{"serve", "--allow-origin", "*"} + flags()).status, 2);
}

TEST_F(Api, AKeyGuardsAllButThePageAndHealth) {
  const ApiServer server(flags(), {"DLLAMA_API_KEY=sesame"});
  for (const char* path : {"/v1/models", "/metrics", "/cluster"}) {
    for (const char* given : {"X: y", "Authorization: Bearer sesam", "Authorization: sesame"})
      expect_error(server.send({path, {}, {given}}), 401, "invalid_api_key");
    EXPECT_EQ(server.send({path, {}, {"Authorization: Bearer sesame", "Host: box.invalid"}}).status, 200);
  }
  expect_error(server.send({kChat, body_with()}), 401, "invalid_api_key");
  EXPECT_EQ(server.send({"/health"}).status, 200);
  EXPECT_TRUE(holds(server.send({"/"}).headers, "Content-Security-Policy"));
}

TEST_F(Api, BeyondLoopbackAKeyIsMadeAndKept) {
  const Words everywhere = flags() + Words{"--host", "0.0.0.0"};
  const Words state{"XDG_STATE_HOME=" + folder_ / "state"};
  ApiServer server(everywhere, state);
  const std::string key = server->await_output("API key: ");
  expect_error(server.send({"/v1/models"}), 401, "invalid_api_key");
  EXPECT_EQ(ApiServer(everywhere, state).send({"/v1/models", {}, {"Authorization: Bearer " + key}}).status, 200);
  EXPECT_EQ(std::filesystem::status(folder_ / "state/dllama/api-key").permissions(), std::filesystem::perms(0600));
  const Outcome second = run_dllama(Words{"serve", "--port", std::to_string(server.address().port)} + flags());
  EXPECT_TRUE(holds(second.last_error_line(), "in use"));
}

}  // namespace
}  // namespace dllama
