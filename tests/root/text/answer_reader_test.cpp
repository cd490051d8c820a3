#include "root/text/answer_reader.h"

#include <gtest/gtest.h>

#include "tests/support/read_answer.h"
#include "tests/support/toy_vocabulary.h"

namespace dllama {
namespace {

using Kind = AnswerDelta::Kind;

AnswerFormat with_tools(ToolSyntax syntax) { return {.syntax = syntax, .tools = {{"get"}, {"get_all"}}}; }

/// However the text is cut into tokens.
void expect_read(const AnswerFormat& format, std::string_view text, const WholeAnswer& expected,
                 const std::vector<std::string>& stops = {}, TokenKind markers = TokenKind::Control) {
  const Vocabulary vocabulary = toy_vocabulary(markers);
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    std::vector<Token> tokens = cut_at_random(text, vocabulary, random);
    tokens.push_back(round % 2 == 0 ? kToyEnd : kToyOtherEnd);
    ASSERT_EQ(read_answer({format, stops, vocabulary}, tokens), expected) << text;
  }
}

TEST(AnswerReader, LeavesPlainTextAsItIs) {
  const std::string text = " \nthe <think>é😀</think> <tool_call> \n";
  expect_read({}, text, {text}, {}, TokenKind::Added);
}

TEST(AnswerReader, PrintsNoControlToken) {
  const Vocabulary vocabulary = toy_vocabulary();
  std::vector<Token> tokens{'a', kToyControl, kToyUnused, 1'000'000};
  for (Token marker = 0; marker < kMarkers.size(); ++marker) tokens.push_back(kToyUnused + 1 + marker);
  EXPECT_EQ(read_answer({{}, {}, vocabulary}, tokens), WholeAnswer{"a"});
}

TEST(AnswerReader, ReplacesInvalidUtf8) { expect_read({}, "a\xFF-\xF0\x9F", {"a\uFFFD-\uFFFD"}); }

TEST(AnswerReader, DropsOnlySentencePiecesFirstSpace) {
  Vocabulary vocabulary = toy_vocabulary();
  const std::vector<Token> tokens{kToyControl, ' ', ' ', 'a'};
  EXPECT_EQ(read_answer({{}, {}, vocabulary, LeadingSpace::Drop}, tokens).content, "  a");
  vocabulary.sentence_piece = true;
  EXPECT_EQ(read_answer({{}, {}, vocabulary, LeadingSpace::Drop}, tokens).content, " a");
  EXPECT_EQ(read_answer({{}, {}, vocabulary, LeadingSpace::Keep}, tokens).content, "  a");
}

TEST(AnswerReader, CutsWhereAPlainSearchFindsAStopString) {
  const Vocabulary vocabulary = toy_vocabulary();
  std::mt19937 random(2);
  const auto word = [&](size_t size) {
    std::string text;
    while (text.size() < size) text += "aab\n"[random() % 4];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::string text = word(random() % 24);
    const std::vector<std::string> stops{word(2 + random() % 5), "", word(2 + random() % 5)};
    WholeAnswer expected{text};
    for (size_t end = 1; end <= text.size() && !expected.stopped; ++end) {
      for (const std::string& stop : stops) {
        if (stop.empty() || !text.substr(0, end).ends_with(stop)) continue;
        expected.content.resize(std::min(expected.content.size(), end - stop.size()));
        expected.stopped = true;
      }
    }
    const AnswerFormat format = round % 2 == 0 ? AnswerFormat{} : with_tools(ToolSyntax::Hermes);
    ASSERT_EQ(read_answer({format, stops, vocabulary}, cut_at_random(text, vocabulary, random)), expected) << text;
  }
}

TEST(AnswerReader, HoldsBackNoMoreThanItMust) {
  const Vocabulary vocabulary = toy_vocabulary();
  AnswerReader reader(with_tools(ToolSyntax::MistralArgs), {"xy"}, vocabulary);
  using Deltas = std::vector<AnswerDelta>;
  EXPECT_EQ(reader.push('a'), (Deltas{{Kind::Content, "a"}}));
  EXPECT_EQ(reader.push('x'), Deltas{});
  EXPECT_EQ(reader.push('z'), (Deltas{{Kind::Content, "xz"}}));
  for (const char byte : std::string_view(" [TOOL_CALLS]get[ARGS]")) EXPECT_EQ(reader.push(byte), Deltas{});
  EXPECT_EQ(reader.push('{'), (Deltas{{Kind::CallStart, "get"}, {Kind::CallArguments, "{"}}));
  EXPECT_EQ(reader.push('"'), (Deltas{{Kind::CallArguments, "\""}}));
}

TEST(AnswerReader, SplitsOffReasoning) {
  const AnswerFormat may_open{.reasoning = Reasoning::MayOpen};
  expect_read(may_open, "\n<think>\na </th b\n</think>\n\nthe end\n", {"the end\n", "a </th b"});
  expect_read(may_open, "<think>\n\n</think>\n\nab", {"ab"});
  expect_read(may_open, " <thing>", {" <thing>"});
  expect_read(may_open, "<thi", {"<thi"});
  expect_read(may_open, "<think>cut short </", {"", "cut short </"});
  expect_read({.reasoning = Reasoning::AlreadyOpen}, "a.b</think> c.d", {"c", "a.b", {}, true}, {"."});
}

TEST(AnswerReader, ReadsEachToolSyntax) {
  const std::string arguments = R"({"a": ["}\"é", {}]})";
  const WholeAnswer two{"Look.", "", {{"get_all", arguments}, {"get", "{}"}}};
  expect_read(with_tools(ToolSyntax::Hermes),
              "Look.\n<tool_call>\n{\"name\": \"get_all\", \"arguments\": " + arguments +
                  "}\n</tool_call>\n<tool_call>{\"name\":\"get\",\"arguments\":{}}</tool_call>\n",
              two, {"é"});
  expect_read(
      with_tools(ToolSyntax::MistralList),
      R"(Look.[TOOL_CALLS] [{"name": "get_all", "arguments": )" + arguments + R"(}, {"name": "get", "arguments": {}}])",
      two);
  expect_read(with_tools(ToolSyntax::MistralArgs),
              "Look.[TOOL_CALLS]get_all[ARGS]" + arguments + "[TOOL_CALLS]get[ARGS]{}", two);
  for (const char* tag : {"", "\n", "<|python_tag|>"}) {
    expect_read(with_tools(ToolSyntax::Llama3), tag + (R"({"name": "get", "parameters": )" + arguments + "}"),
                {.calls = {{"get", arguments}}});
  }
}

TEST(AnswerReader, KeepsWhatOnlyLooksLikeACall) {
  expect_read(with_tools(ToolSyntax::Hermes), "a <tool_b> <tool \n", {"a <tool_b> <tool \n"});
  expect_read(with_tools(ToolSyntax::Hermes), "a <tool", {"a <tool"});
  expect_read(with_tools(ToolSyntax::Llama3), R"({"name": "Ada"})", {R"({"name": "Ada"})"});
  AnswerFormat format = with_tools(ToolSyntax::Hermes);
  format.schema = "{}";
  expect_read(format, "\n[\"<tool_call>\"]", {"[\"<tool_call>\"]"}, {}, TokenKind::Added);
  format = with_tools(ToolSyntax::Hermes);
  format.choice = ToolChoice::None;
  expect_read(format, "<tool_call>a", {"<tool_call>a"}, {}, TokenKind::Added);
}

TEST(AnswerReader, LeaksNoMarkerFromACallCutShort) {
  const AnswerFormat format = with_tools(ToolSyntax::Hermes);
  expect_read(format, "a\n<tool_call>\n{\"name\": \"ge", {"a"});
  expect_read(format, R"(<tool_call>{"name": "get", "arguments": {"a)", {.calls = {{"get", R"({"a)"}}});
  expect_read(format, R"(<tool_call>{"name": "get", "arguments": {}}</tool)", {.calls = {{"get", "{}"}}});
}

TEST(AnswerReader, TakesLongRunsOfHeldText) {
  const Vocabulary vocabulary = toy_vocabulary();
  AnswerFormat format = with_tools(ToolSyntax::Llama3);
  format.reasoning = Reasoning::MayOpen;
  const std::vector<Token> spaces(300'000, ' ');
  EXPECT_EQ(read_answer({format, {std::string(100'000, ' ') + 'x'}, vocabulary}, spaces).content.size(), spaces.size());
}

}  // namespace
}  // namespace dllama
