#include "root/grammar/answer_constraint.h"

#include <gtest/gtest.h>

#include <regex>

#include "tests/root/grammar/walks.h"
#include "tests/support/read_answer.h"

namespace dllama {
namespace {

AnswerFormat with_tools(ToolSyntax syntax, ToolChoice choice = ToolChoice::Auto) {
  return {.syntax = syntax,
          .tools = {{"set", R"({"properties": {"on": {"type": "boolean"}}, "required": ["on"]})"}, {"set_all"}},
          .choice = choice,
          .chosen_tool = "set"};
}

bool allows(const AnswerFormat& format, std::string_view text) {
  return accepts(*make_constraint(format, toy_trie()), text);
}

std::string hermes_call(const std::string& name, const std::string& arguments) {
  return "<tool_call>\n{\"name\": \"" + name + R"(", "arguments": )" + arguments + "}\n</tool_call>";
}

TEST(AnswerConstraint, IsNullWithNothingToEnforce) {
  EXPECT_EQ(make_constraint({.reasoning = Reasoning::MayOpen}, toy_trie()), nullptr);
  EXPECT_EQ(make_constraint(with_tools(ToolSyntax::Hermes, ToolChoice::None), toy_trie()), nullptr);
}

TEST(AnswerConstraint, FollowsTheChoiceOfTool) {
  const std::string set = hermes_call("set", R"({"on": true})");
  const std::string all = hermes_call("set_all", "{}");
  AnswerFormat format = with_tools(ToolSyntax::Hermes);
  EXPECT_TRUE(allows(format, "Any <tool text \xFF"));
  EXPECT_TRUE(allows(format, "First <" + set + "\n" + all));
  EXPECT_FALSE(allows(format, set + " and more"));
  EXPECT_FALSE(allows(format, "<tool_call>"));
  EXPECT_FALSE(allows(format, hermes_call("other", "{}")));
  EXPECT_FALSE(allows(format, hermes_call("set", "{}")));
  EXPECT_FALSE(allows(format, hermes_call("set_all", R"({"on": true})")));
  format.parallel = false;
  EXPECT_TRUE(allows(format, all));
  EXPECT_FALSE(allows(format, set + all));
  format = with_tools(ToolSyntax::Hermes, ToolChoice::Required);
  EXPECT_TRUE(allows(format, all + set));
  for (const std::string& text : {std::string(), "First " + set}) EXPECT_FALSE(allows(format, text));
  format.choice = ToolChoice::Named;
  EXPECT_TRUE(allows(format, set));
  for (const std::string& text : {all, set + set}) EXPECT_FALSE(allows(format, text));
}

TEST(AnswerConstraint, TakesEachSyntaxAsModelsWriteIt) {
  const std::string llama = R"({"name": "set", "parameters": {"on": false}})";
  for (const ToolChoice choice : {ToolChoice::Auto, ToolChoice::Required}) {
    EXPECT_TRUE(allows(with_tools(ToolSyntax::Llama3, choice), llama));
    EXPECT_TRUE(allows(with_tools(ToolSyntax::Llama3, choice), "<|python_tag|>" + llama));
    EXPECT_FALSE(allows(with_tools(ToolSyntax::Llama3, choice), R"({"name": "other", "parameters": {}})"));
    EXPECT_TRUE(
        allows(with_tools(ToolSyntax::MistralList, choice),
               R"([TOOL_CALLS] [{"name": "set_all", "arguments": {}}, {"name": "set", "arguments": {"on": true}}])"));
    EXPECT_FALSE(allows(with_tools(ToolSyntax::MistralList, choice), "[TOOL_CALLS][]"));
    EXPECT_TRUE(allows(with_tools(ToolSyntax::MistralArgs, choice),
                       R"([TOOL_CALLS]set_all[ARGS]{}[TOOL_CALLS]set[ARGS]{"on": true})"));
  }
  EXPECT_TRUE(allows(with_tools(ToolSyntax::Llama3), R"({"other": 1} {"name": 2})"));
}

TEST(AnswerConstraint, LetsReasoningComeFirst) {
  AnswerFormat format{.reasoning = Reasoning::MayOpen, .schema = kAnyJsonObject};
  EXPECT_TRUE(allows(format, "{}"));
  EXPECT_TRUE(allows(format, "<think>\nthe [ </th\n</think>\n\n{}"));
  EXPECT_FALSE(allows(format, "<think>{}"));
  EXPECT_FALSE(allows(format, "<think></think>a</think>{}"));
  format.reasoning = Reasoning::AlreadyOpen;
  EXPECT_TRUE(allows(format, "a</think>{}"));
  EXPECT_FALSE(allows(format, "{}"));
}

void expect_fit(const AnswerFormat& format, const WholeAnswer& answer) {
  static const std::regex set_arguments(R"(\{\s*"on":\s*(true|false)\s*\})");
  static const std::regex no_arguments(R"(\{\s*\})");
  static const std::regex content(R"(\[\s*\]\s*)");
  for (const auto& [name, arguments] : answer.calls) {
    EXPECT_TRUE(name == "set" || (name == "set_all" && format.choice != ToolChoice::Named)) << answer;
    EXPECT_TRUE(std::regex_match(arguments, name == "set" ? set_arguments : no_arguments)) << answer;
  }
  EXPECT_TRUE(format.choice == ToolChoice::Auto || !answer.calls.empty()) << answer;
  EXPECT_TRUE(format.parallel || answer.calls.size() <= 1) << answer;
  if (format.schema && answer.calls.empty()) {
    EXPECT_TRUE(std::regex_match(answer.content, content)) << answer;
  } else if (format.schema || format.choice != ToolChoice::Auto) {
    EXPECT_EQ(answer.content, "");
  }
  for (const std::string_view marker : kMarkers) EXPECT_EQ(answer.content.find(marker), std::string::npos) << answer;
}

TEST(AnswerConstraint, AgreesWithTheReaderOnRandomAnswers) {
  std::mt19937 random(3);
  size_t several_calls = 0;
  for (int variant = 0; variant < 4 * 3 * 3 * 2; ++variant) {
    AnswerFormat format =
        with_tools(static_cast<ToolSyntax>(variant % 4), static_cast<ToolChoice>(1 + variant / 4 % 3));
    format.reasoning = static_cast<Reasoning>(variant / 12 % 3);
    if (variant >= 36) format.schema = R"({"type": "array", "maxItems": 0})";
    format.parallel = random() % 3 != 0;
    const auto constraint = make_constraint(format, toy_trie());
    for (int round = 0; round < 20; ++round) {
      const WholeAnswer answer = read_answer({format, {}, toy_trie().vocabulary()}, random_answer(*constraint, random));
      expect_fit(format, answer);
      several_calls += answer.calls.size() > 1 ? 1 : 0;
    }
  }
  EXPECT_GT(several_calls, 20);
}

TEST(AnswerConstraint, MasksExactlyTheTokensThatMayCome) {
  AnswerFormat format = with_tools(ToolSyntax::Hermes);
  format.reasoning = Reasoning::MayOpen;
  format.schema = kAnyJsonObject;
  const auto constraint = make_constraint(format, toy_trie());
  const size_t size = toy_trie().vocabulary().tokens.size();
  std::mt19937 random(4);
  for (int round = 0; round < 20; ++round) {
    Constraint::State state = constraint->start();
    for (const Token next : random_answer(*constraint, random)) {
      ASSERT_EQ(constraint->allowed(state).size(), (size + 31) / 32);
      for (Token token = 0; token < (size + 31) / 32 * 32; ++token) {
        ASSERT_EQ(is_allowed(*constraint, state, token), constraint->after(state, token).has_value()) << token;
      }
      ASSERT_FALSE(is_allowed(*constraint, state, kToyControl) || is_allowed(*constraint, state, kToyUnused));
      ASSERT_EQ(is_allowed(*constraint, state, kToyEnd), is_allowed(*constraint, state, kToyOtherEnd));
      state = constraint->after(state, next).value_or(0);
    }
    EXPECT_TRUE(is_allowed(*constraint, state, kToyEnd));
    EXPECT_FALSE(is_allowed(*constraint, state, ' '));
  }
}

TEST(AnswerConstraint, KeepsItsStatesWhenTheCacheStartsAfresh) {
  const auto constraint = make_constraint({.schema = R"({"minLength": 9000, "maxLength": 9000})"}, toy_trie());
  std::vector<Token> tokens(9002, 'a');
  tokens.front() = tokens.back() = '"';
  const Constraint::State early = constraint->after(constraint->start(), '"').value_or(0);
  EXPECT_TRUE(accepts(*constraint, tokens));
  EXPECT_TRUE(is_allowed(*constraint, early, 'a'));
  EXPECT_FALSE(is_allowed(*constraint, early, '"'));
}

TEST(AnswerConstraint, EndsWhereTheVocabularyCannotGoOn) {
  Vocabulary vocabulary{.tokens = {{"</s>", TokenKind::Control}, {"nu", TokenKind::Normal}}, .end_tokens = {0}};
  const TokenTrie trie(vocabulary);
  const auto constraint = make_constraint({.schema = R"({"type": "null"})"}, trie);
  EXPECT_EQ(constraint->allowed(constraint->start())[0], 2);
  EXPECT_EQ(constraint->allowed(constraint->after(constraint->start(), 1).value_or(0))[0], 1);
  vocabulary.end_tokens.clear();
  EXPECT_THROW(make_constraint({.schema = "{}"}, trie), Error);
}

TEST(AnswerConstraint, RefusesBadTools) {
  EXPECT_TRUE(is_refused({.choice = ToolChoice::Required}, "there are no tools"));
  EXPECT_TRUE(is_refused({.tools = {{"a"}}, .choice = ToolChoice::Named, .chosen_tool = "b"}, "names b"));
  EXPECT_TRUE(is_refused({.tools = {{"a"}, {"a"}}}, "two tools are named a"));
  EXPECT_TRUE(is_refused({.tools = {{"a"}, {"b c"}}}, "the name of tool 1"));
  EXPECT_TRUE(is_refused({.tools = std::vector<Tool>(513)}, "limit of 512"));
  EXPECT_TRUE(is_refused({.tools = {{"a", R"({"type": "string"})"}}}, "tool a: no value"));
  EXPECT_TRUE(is_refused({.tools = {{"a", R"({"minProperties": 1})", true}}}, R"(tool a: the schema keyword "minP)"));
}

TEST(AnswerConstraint, LoosensOnlyWhatItCannotEnforceInALooseTool) {
  const AnswerFormat format{.tools = {{"f", R"({"required": ["a"], "anyOf": [{"required": ["b"]}], "properties": {
      "a": {"type": "string", "pattern": "^x", "format": "uri", "maxLength": 1000000, "required": true},
      "b": {"$ref": "other.json"}, "c": {"type": "dict"}, "d": {"type": "integer", "multipleOf": 2}}})"}}};
  EXPECT_TRUE(allows(format, hermes_call("f", R"({"a": "y", "b": [1], "c": {"k": 2}, "d": 3})")));
  EXPECT_FALSE(allows(format, hermes_call("f", R"({"a": 1})")));
  EXPECT_FALSE(allows(format, hermes_call("f", R"({"a": "y", "d": 0.5})")));
  EXPECT_FALSE(allows(format, hermes_call("f", R"({"b": 1})")));
}

}  // namespace
}  // namespace dllama
