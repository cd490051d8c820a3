#include <gtest/gtest.h>

#include "root/api/api_json.h"
#include "root/api/api_limits.h"
#include "root/api/api_request.h"

namespace dllama {
namespace {

std::string chat_with(const std::string& fields) {
  return R"({"messages": [{"role": "user", "content": "Hi"}], )" + fields + "}";
}
std::string with_part(const std::string& part) {
  return R"({"messages": [{"role": "user", "content": [)" + part + "]}]}";
}
std::string image_part(const std::string& url) {
  return R"({"type": "image_url", "image_url": {"url": ")" + url + R"("}})";
}

ApiRequest parse_chat(const std::string& fields) { return parse_request(chat_with(fields), Route::Chat); }

std::string repeated(const std::string& item, size_t count) {
  std::string list = item;
  while (--count > 0) list += "," + item;
  return list;
}

void expect_refusal(const std::string& body, const std::string& words, Route route = Route::Chat) {
  try {
    parse_request(body, route);
    ADD_FAILURE() << "no error about " << words;
  } catch (const ApiError& error) {
    EXPECT_EQ(error.status(), 400);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error.what());
  }
}

TEST(ApiRequests, PartsNullsUnknownFieldsAndOtherSpellingsAreUnderstood) {
  const ApiRequest request = parse_request(R"({
      "messages": [{"role": "developer", "content": [{"type": "text", "text": "Be brief", "cache_control": {}}]},
                   {"role": "assistant", "content": null, "audio": null, "refusal": null,
                    "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": {"b": 1, "a": 2}}}]}],
      "stop": "END", "max_completion_tokens": 7.0, "max_tokens": 9, "temperature": null, "tools": null, "n": 1,
      "stream_options": null, "logit_bias": null, "response_format": null, "repeat_penalty": 1.0, "colour": [1]})",
                                           Route::Chat);
  EXPECT_EQ(*std::get<Chat>(request.input).messages, ApiJson::parse(R"([
      {"role": "system", "content": [{"type": "text", "text": "Be brief"}]},
      {"role": "assistant", "tool_calls": [{"id": "1", "type": "function",
                                            "function": {"name": "f", "arguments": "{\"b\":1,\"a\":2}"}}],
       "content": null}])"));
  EXPECT_EQ(request.stops, std::vector<std::string>{"END"});
  EXPECT_EQ(request.most_tokens, 7);
}

TEST(ApiRequests, TheDefaultsFillWhatIsLeftOut) {
  const SamplerSettings defaults{.temperature = 0.25F, .top_k = 5, .seed = 3};
  const SamplerSettings sampler =
      parse_request(chat_with(R"("top_k": -1, "seed": -1, "min_p": 0.5, "logit_bias": {"7": -100})"), Route::Chat,
                    defaults)
          .sampler;
  EXPECT_EQ(sampler.temperature, 0.25F);
  EXPECT_EQ(sampler.top_k, 0);
  EXPECT_EQ(sampler.seed, 3);
  EXPECT_EQ(sampler.min_p, 0.5F);
  EXPECT_EQ(sampler.biases.at(7), -100);
  EXPECT_EQ(parse_chat(R"("seed": 18446744073709551615)").sampler.seed, UINT64_MAX);
  EXPECT_EQ(parse_chat(R"("top_p": 0)").sampler.top_k, 1);
  EXPECT_EQ(parse_chat(R"("max_tokens": -1)").most_tokens, SIZE_MAX);
}

TEST(ApiRequests, SchemasKeepTheirOrder) {
  const std::string schema = R"({"properties":{"z":{},"a":{}}})";
  const ApiRequest request = parse_chat(
      R"("response_format": {"type": "json_schema", "json_schema": {"schema": )" + schema +
      R"(}}, "tools": [{"type": "function", "function": {"name": "f", "parameters": )" + schema +
      R"(}}], "tool_choice": {"type": "function", "function": {"name": "f"}}, "parallel_tool_calls": false)");
  EXPECT_EQ(request.format.schema, schema);
  EXPECT_EQ(request.format.tools.at(0).parameters, schema);
  EXPECT_EQ(request.format.chosen_tool, "f");
  EXPECT_FALSE(request.format.parallel);
}

TEST(ApiRequests, APromptIsTextOrTokens) {
  const auto input_of = [](const std::string& prompt) {
    return parse_request(R"({"prompt": )" + prompt + "}", Route::Text).input;
  };
  for (const char* prompt : {R"("a")", R"(["a"])"}) EXPECT_EQ(std::get<std::string>(input_of(prompt)), "a");
  for (const char* prompt : {"[1, 2]", "[[1, 2]]"})
    EXPECT_EQ(std::get<std::vector<Token>>(input_of(prompt)), (std::vector<Token>{1, 2}));
  expect_refusal(R"({"prompt": ["a", "b"]})", "one prompt", Route::Text);
  expect_refusal(R"({"prompt": "a", "tool_choice": "required"})", "tool_choice", Route::Text);
  expect_refusal("{}", "prompt is missing", Route::Text);
}

TEST(ApiRequests, WhatIsWrongOrNotImplementedIsNamed) {
  for (const auto& [fields, words] : std::vector<std::pair<std::string, std::string>>{
           {R"("n": 2)", "n is supported only as 1"},
           {R"("echo": true)", "echo"},
           {R"("suffix": "x")", "suffix"},
           {R"("audio": {})", "audio is not supported"},
           {R"("modalities": ["text", "audio"])", "modalities"},
           {R"("functions": [{}])", "functions"},
           {R"("temperature": "hot")", "temperature must be a number, not a JSON string"},
           {R"("top_p": 1.5)", "top_p must be from 0 to 1"},
           {R"("max_tokens": 0)", "max_tokens"},
           {R"("max_tokens": 1e300)", "max_tokens"},
           {R"("max_tokens": 1.5)", "whole number, not 1.5"},
           {R"("seed": 1e19)", "seed must be from"},
           {R"("stream": 1)", "stream must be true or false"},
           {R"("top_logprobs": 2)", "needs logprobs"},
           {R"("logit_bias": {"the": 1})", "token ids"},
           {R"("stop": [1])", "stop[0] must be a string"},
           {R"("response_format": {"type": "yaml"})", "response_format.type"},
           {R"("response_format": {"type": "json_schema"})", "json_schema.schema is missing"},
           {R"("response_format": {"type": "json_object"}, "ignore_eos": true)", "ignore_eos"},
           {R"("tools": [{"type": "web_search"}])", "tools[0].type"},
           {R"("tool_choice": "any")", "tool_choice"},
           {R"("chat_template_kwargs": [])", "must be an object"},
           {R"("messages": [])", "must hold a message"},
           {R"("messages": [{"role": "king", "content": ""}])", "messages[0].role"},
           {R"("messages": [{"role": "user"}])", "messages[0].content is missing"}}) {
    expect_refusal(chat_with(fields), words);
  }
  expect_refusal(with_part(R"({"type": "input_audio"})"), "messages[0].content[0].type");
  for (const char* body : {"{", "{} x", "{\"a\": \"\xFF\"}", R"({"a": "\ud800"})", R"({"a": 1e999})"})
    expect_refusal(body, "not valid JSON");
  expect_refusal("[]", "must be a JSON object");
  expect_refusal("\r\n", "is empty");
  expect_refusal("request.json", "starts with request.json");
  expect_refusal(std::string("\xFF\xFE{\0}\0", 6), "UTF-16");
}

TEST(ApiRequests, ImagesComeOnlyFromDataUrls) {
  for (const auto& [digits, bytes] :
       {std::pair<std::string, std::string>{"YWJj", "abc"}, {"YQ==", "a"}, {"YW\\nI", "ab"}}) {
    const ApiRequest request = parse_request(with_part(image_part("data:image/png;base64," + digits)), Route::Chat);
    const std::vector<std::byte>& file = std::get<Chat>(request.input).images.at(0).file;
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(file.data()), file.size()), bytes);
  }
  for (const char* url : {"https://images.invalid/cat.png", "file:///cat.png", "cat.png", "data:image/png,abc"}) {
    expect_refusal(with_part(image_part(url)), "must be a data URL");
  }
  for (const std::string digits : {"Y", "Y=Jj", "Y*Jj"})
    expect_refusal(with_part(image_part("data:;base64," + digits)), "not valid base64");
}

TEST(ApiRequests, EachLimitIsStated) {
  const auto nested = [](size_t depth) { return "\"x\": " + std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_NO_THROW(parse_chat(nested(kDeepestJson - 1)));
  expect_refusal(chat_with(nested(kDeepestJson)), "nested over 100");
  expect_refusal(chat_with("\"x\": [" + repeated("0", kMostJsonValues) + "]"), "over 300000 values");
  expect_refusal(chat_with(repeated("\"x\": 0", kMostJsonKeys)), "over 1024 keys");
  expect_refusal("{\"messages\": [" + repeated("{}", kMostMessages + 1) + "]}", "the limit is 4096");
  expect_refusal(with_part(repeated(image_part("data:;base64,YQ"), kMostImages + 1)), "limit of 32 images");
  expect_refusal(chat_with("\"stop\": [" + repeated("\"a\"", kMostStops + 1) + "]"), "the limit is 32");
  expect_refusal(chat_with(R"("stop": ")" + std::string(kLongestStop + 1, 'a') + "\""), "limit of 1024 bytes");
}

TEST(ApiRequests, AValueOfAnyTypeAnywhereIsTakenOrRefused) {
  const ApiJson whole = ApiJson::parse(R"({
      "messages": [{"role": "user", "name": "n", "content": [{"type": "image_url", "image_url": {"url": "data:;base64,YQ"}}]},
                   {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]}],
      "tools": [{"type": "function", "function": {"name": "f", "parameters": {"a": 1}, "strict": true}}],
      "tool_choice": {"function": {"name": "f"}}, "stop": ["a"], "logit_bias": {"1": 1}, "seed": 1, "top_k": 1,
      "response_format": {"type": "json_schema", "json_schema": {"schema": {"a": 1}}}, "logprobs": true,
      "top_logprobs": 1, "stream_options": {"include_usage": true}, "max_tokens": 1})");
  const ApiJson leaves = whole.flatten();
  const ApiJson others = ApiJson::parse(R"([null, true, -5, 1e30, "", [], [[]], {}, {"type": 1}])");
  size_t refusals = 0;
  for (const auto& leaf : leaves.items()) {
    for (ApiJson::json_pointer place(leaf.key()); !place.empty(); place.pop_back()) {
      for (const ApiJson& other : others) {
        ApiJson changed = whole;
        changed[place] = other;
        try {
          parse_request(changed.dump(), Route::Chat);
        } catch (const ApiError&) {
          ++refusals;
        }
      }
    }
  }
  EXPECT_GT(refusals, 100);
}

}  // namespace
}  // namespace dllama
