// From tokens to what a client is sent.
#include <gtest/gtest.h>

#include "root/api/answer_writer.h"
#include "tests/support/api_server.h"
#include "tests/support/toy_vocabulary.h"

namespace dllama {
namespace {

using nlohmann::json;

class ApiAnswers : public testing::Test {
 protected:
  /// Each byte is a token.
  std::string answer(std::string_view text, Token last = kToyEnd) {
    Ticket ticket(AnswerReader(request_.format, request_.stops, tokenizer_.vocabulary()), request_.streams);
    AnswerWriter writer(request_, "m", 1, tokenizer_);
    bool goes_on = true;
    for (const unsigned char byte : text) goes_on = goes_on && ticket.add({byte});
    if (goes_on) ticket.add({last});
    ticket.end({goes_on ? Ending::Reason::EndToken : Ending::Reason::Listener});
    return writer.write(ticket.await(-1, {}).value_or(News()));
  }

  json whole(std::string_view text, Token last = kToyEnd) { return json::parse(answer(text, last))["choices"][0]; }

  std::vector<json> deltas(std::string_view text) {
    request_.streams = true;
    std::vector<json> deltas;
    for (const json& event : HttpReply{.body = answer(text)}.events()) deltas.push_back(event["choices"][0]["delta"]);
    return deltas;
  }

  const Tokenizer tokenizer_{toy_vocabulary()};
  ApiRequest request_;
};

TEST_F(ApiAnswers, AnyEndTokenEndsTheTurnAndNoneIsShown) {
  request_.logprobs = 0;
  for (const Token end : {kToyEnd, kToyOtherEnd}) {
    const json choice = whole("ok", end);
    EXPECT_EQ(choice["message"]["content"], "ok");
    EXPECT_EQ(choice["finish_reason"], "stop");
    EXPECT_EQ(choice["logprobs"]["content"].size(), 2);
  }
}

TEST_F(ApiAnswers, ACharacterOverSeveralTokensIsOneChunk) {
  request_.logprobs = 0;
  EXPECT_EQ(whole("é")["logprobs"]["content"][1],
            json::parse(R"({"token": "bytes:\\xa9", "logprob": 0, "bytes": [169], "top_logprobs": []})"));
  EXPECT_EQ(json(deltas("é\xFF")), json::parse(R"([{"content": "é"}, {"content": "\ufffd"}, {}])"));
}

TEST_F(ApiAnswers, NoPartOfAStopStringIsSentNorInTheLogprobs) {
  request_.stops = {"END"};
  request_.logprobs = 0;
  const json choice = whole("EN END more");
  EXPECT_EQ(choice["message"]["content"], "EN ");
  EXPECT_EQ(choice["logprobs"]["content"].size(), 3);
  EXPECT_EQ(choice["finish_reason"], "stop");
  EXPECT_EQ(json(deltas("aEND more")), json::parse(R"([{"content": "a"}, {}])"));
}

TEST_F(ApiAnswers, ReasoningAndSeveralCallsAreKeptApart) {
  request_.format = {.reasoning = Reasoning::MayOpen, .tools = {{"f"}, {"g"}}};
  const char* text = R"(<think>Hm</think><tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)"
                     R"(<tool_call>{"name": "g", "arguments": {}}</tool_call>)";
  const json choice = whole(text);
  const json& calls = choice["message"]["tool_calls"];
  EXPECT_EQ(choice["message"]["reasoning_content"], "Hm");
  EXPECT_TRUE(choice["message"]["content"].is_null());
  EXPECT_EQ(choice["finish_reason"], "tool_calls");
  EXPECT_EQ(calls[0]["function"], json({{"name", "f"}, {"arguments", R"({"a": 1})"}}));
  EXPECT_NE(calls[0]["id"], calls[1]["id"]);
  EXPECT_EQ(deltas(text).end()[-2]["tool_calls"][0]["index"], 1);
}

}  // namespace
}  // namespace dllama
