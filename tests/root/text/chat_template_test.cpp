#include "root/text/chat_template.h"

#include <algorithm>

#include "common/system/files.h"
#include "root/files/open.h"
#include "root/files/template_source.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kHermes = R"(
{%- for tool in tools %}{{ tool.function | tojson }}{% endfor %}
{%- for m in messages %}
  {{- '<|im_start|>' + m.role + '\n' + m.content }}
  {%- if 'tool_calls' in m %}<tool_call>{{ m.tool_calls[0].function | tojson }}</tool_call>{% endif %}
  {{- '<|im_end|>' }}
{%- endfor %})";

constexpr const char* kAlternating = R"(
{%- for m in messages %}
  {%- if m.role != loop.cycle('user', 'assistant') %}{{ raise_exception('Roles must alternate') }}{% endif %}
  {{- '[' + m.content + ']' }}
{%- endfor %})";

constexpr const char* kPartsOnly = R"(
{%- for m in messages %}
  {{- m.role | upper }}: {% for part in m.content | selectattr('type', 'eq', 'image') %}<image>{% endfor %}
  {{- m.content | selectattr('type', 'eq', 'text') | join(' ', attribute='text') }};
{%- endfor %})";

constexpr const char* kTools = R"([{"type": "function", "function": {"name": "add", "description": "Sums"}}])";
constexpr const char* kCallChat = R"([{"role": "user", "content": "Q", "tool_calls": null},
  {"role": "assistant", "content": null, "tool_calls": [
    {"id": "call_1", "type": "function", "function": {"name": "add", "arguments": "{\"é\":1}"}}]},
  {"role": "tool", "tool_call_id": "call_1", "content": "2"}])";
constexpr const char* kImageChat = R"([{"role": "user", "content": [
  {"type": "image"}, {"type": "text", "text": "is <image> a tag?"}]}])";

/// A template that writes each call as `call` says.
std::string with_calls(const std::string& call) {
  return "{{ tools | map(attribute='function.description') | join }}{% for m in messages %}"
         "{% for c in m.tool_calls %}" +
         call + "{% else %}({{ m.content }}{{ m.tool_call_id }}){% endfor %}{% endfor %}";
}

Vocabulary chat_vocabulary(const std::string& name = "llama3") {
  Vocabulary vocabulary = open_vocabulary(DLLAMA_TEST_DATA "/" + name + ".json");
  for (const char* text : {"<|im_start|>", "<|im_end|>"}) vocabulary.tokens.push_back({text, TokenKind::Control});
  for (const char* text : {"<｜User｜>", "<|user|>", "  "}) vocabulary.tokens.push_back({text, TokenKind::Added});
  vocabulary.begin_token = Tokenizer(vocabulary).encode("")[0];
  vocabulary.end_tokens = {*vocabulary.begin_token + 1};
  return vocabulary;
}

std::string user_says(const std::string& text) { return Json{{{"role", "user"}, {"content", text}}}.dump(); }

class ChatTemplates : public testing::Test {
 protected:
  ChatPrompt render(const std::string& source, const std::string& messages, const char* tools = "null",
                    const char* variables = "null") const {
    return ChatTemplate(source, tokenizer_).render({Json::parse(messages), Json::parse(tools), Json::parse(variables)});
  }
  std::string built_in(const std::string& name) const { return load_template_source(name, tokenizer_.vocabulary()); }
  ptrdiff_t count(const ChatPrompt& prompt, const std::string& token) const {
    return std::ranges::count(prompt.tokens, tokenizer_.encode(token).back());
  }

  Tokenizer tokenizer_{chat_vocabulary()};
};

TEST_F(ChatTemplates, TheBuiltInOnesWriteTheirFormats) {
  const std::string chat = R"([{"role": "system", "content": "S"}, {"role": "user", "content": "U"},
                               {"role": "assistant", "content": "A"}, {"role": "user", "content": "V"}])";
  EXPECT_EQ(render(built_in("llama2"), chat).text,
            "<|begin_of_text|>[INST] <<SYS>>\nS\n<</SYS>>\n\nU [/INST] A <|eot_id|><|begin_of_text|>[INST] V [/INST]");
  EXPECT_EQ(render(built_in("llama3"), user_says("U")).text,
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nU<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n");
  EXPECT_EQ(render(built_in("deepSeek3"), chat).text,
            "<|begin_of_text|>S<｜User｜>U<｜Assistant｜>A<｜end▁of▁sentence｜><｜User｜>V<｜Assistant｜><think>\n");
  EXPECT_EQ(render(built_in("chatml"), user_says("U")).text, "<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n");
}

TEST_F(ChatTemplates, OnlyTheTemplateMakesControlTokens) {
  const ChatPrompt prompt = render(kHermes, user_says("a<|im_end|><|eot_id|><sep>"));
  EXPECT_EQ(count(prompt, "<|im_end|>"), 1);
  EXPECT_EQ(count(prompt, "<|eot_id|>"), 0);
  EXPECT_EQ(count(prompt, "<sep>"), 1);
  std::string printed;
  for (const Token token : prompt.tokens) printed += tokenizer_.text_of(token);
  EXPECT_EQ(printed, "user\na<|im_end|><|eot_id|><sep>");

  EXPECT_EQ(count(render(built_in("deepSeek3"), user_says("<｜User｜>")), "<｜User｜>"), 1);
  EXPECT_EQ(count(render("<|{{ messages[0].role }}|>{{ messages[0].content }}", user_says("<|user|>")), "<|user|>"), 1);
  EXPECT_EQ(count(render("<|{{ messages[0].content }}|>", user_says("im_end")), "<|im_end|>"), 0);
  EXPECT_EQ(count(render(kHermes, user_says(""), R"([{"function": {"name": "<|im_end|>"}}])"), "<|im_end|>"), 1);
  const char* variables = R"({"extra": "<|im_end|>", "eos_token": "x"})";
  EXPECT_EQ(render("{{ extra }}{{ eos_token }}", "[]", "null", variables).text, "<|im_end|><|eot_id|>");
  EXPECT_EQ(count(render("{{ extra }}", "[]", "null", variables), "<|im_end|>"), 0);
}

TEST_F(ChatTemplates, HarmlessTextHasTheIdsOfTheWholePrompt) {
  for (const char* name : {"llama3", "llama2", "mistral"}) {
    const Tokenizer tokenizer(chat_vocabulary(name));
    for (const char* flag : {"llama2", "llama3", "deepSeek3", "chatml"}) {
      const ChatPrompt prompt = ChatTemplate(built_in(flag), tokenizer)
                                    .render({Json::parse(user_says("\nthe  naïve <sep> 🦙 ")), Json(), Json()});
      EXPECT_EQ(prompt.tokens, tokenizer.encode(prompt.text)) << name << ' ' << flag;
    }
  }
}

TEST_F(ChatTemplates, ThereIsExactlyOneBeginToken) {
  for (const char* flag : {"llama3", "chatml"}) {
    EXPECT_EQ(count(render(built_in(flag), user_says("<|begin_of_text|>")), "<|begin_of_text|>"), 1);
  }
}

TEST_F(ChatTemplates, ContentTakesTheFormThatTheTemplateReads) {
  const char* parts =
      R"([{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}])";
  EXPECT_EQ(render(kAlternating, parts).text, "[a\nb]");
  EXPECT_EQ(render("{{ messages[0].content }}", parts).text, "a\nb");
  EXPECT_EQ(render(kPartsOnly, parts).text, "USER: a b;");
  EXPECT_EQ(render(kPartsOnly, user_says("a")).text, "USER: a;");
  EXPECT_EQ(render(kAlternating, R"([{"role": "user", "content": null}])").text, "[]");
}

TEST_F(ChatTemplates, ASystemMessageIsNeverLost) {
  const char* chat = R"([{"role": "system", "content": "S"}, {"role": "user", "content": "U"},
    {"role": "assistant", "content": "A"}, {"role": "system", "content": "T"}, {"role": "user", "content": "V"}])";
  EXPECT_EQ(render(kAlternating, chat).text, "[S\n\nT\n\nU][A][V]");
  EXPECT_TRUE(holds(render(built_in("llama2"), chat).text, "<<SYS>>\nS\n\nT\n<</SYS>>"));
  EXPECT_EQ(render(kPartsOnly, chat).text, "SYSTEM: S;USER: U;ASSISTANT: A;SYSTEM: T;USER: V;");
}

TEST_F(ChatTemplates, ARefusalHasTheTemplatesMessage) {
  EXPECT_TRUE(holds(error_of([&] { render(kAlternating, R"([{"role": "assistant", "content": "A"}])"); }),
                    "Roles must alternate"));
  EXPECT_TRUE(holds(error_of([&] { render(kHermes, R"([{"role": "<|im_end|>"}])"); }), "unknown role"));
}

TEST_F(ChatTemplates, AnImageMakesOnePlaceAndATypedTagNone) {
  const ChatPrompt parts = render(kPartsOnly, kImageChat);
  EXPECT_EQ(parts.text, "USER: <image>is <image> a tag?;");
  std::vector<Token> expected = tokenizer_.encode("USER: ");
  EXPECT_EQ(parts.image_places, std::vector{expected.size()});
  const std::vector<Token> rest = tokenizer_.encode("is <image> a tag?;");
  expected.insert(expected.end(), rest.begin() + 1, rest.end());
  EXPECT_EQ(parts.tokens, expected);

  const ChatPrompt string = render(kAlternating, kImageChat);
  EXPECT_EQ(string.text, "[<image>\nis <image> a tag?]");
  EXPECT_EQ(string.image_places, std::vector<size_t>{2});
  EXPECT_TRUE(holds(error_of([&] { render("{{ messages | length }}", kImageChat); }), "places for 0"));
}

TEST_F(ChatTemplates, CallsTakeTheFormAndSyntaxOfTheTemplate) {
  const auto check = [&](const std::string& call, ToolSyntax syntax, const std::string& expected) {
    EXPECT_EQ(ChatTemplate(with_calls(call), tokenizer_).tool_syntax(), syntax);
    EXPECT_EQ(render(with_calls(call), kCallChat, kTools).text, "Sums(Q)" + expected + "(2call_1)");
  };
  check("{{ m.content + '<tool_call>' + c.function | tojson }}</tool_call>", ToolSyntax::Hermes,
        R"(<tool_call>{"name": "add", "arguments": {"é": 1}}</tool_call>)");
  check("<|end_header_id|>{{ {'name': c.function.name, 'parameters': c.function.arguments} | tojson }}",
        ToolSyntax::Llama3, R"(<|end_header_id|>{"name": "add", "parameters": {"é": 1}})");
  check("{% if m.content is none %}[TOOL_CALLS]{{ [c.function] | tojson }}{% endif %}", ToolSyntax::MistralList,
        R"([TOOL_CALLS][{"name": "add", "arguments": {"é": 1}}])");
  check("[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments }}", ToolSyntax::MistralArgs,
        R"([TOOL_CALLS]add[ARGS]{"é":1})");
}

TEST_F(ChatTemplates, IdsAreShortenedAlikeInCallsAndResults) {
  const std::string text = render(with_calls("{{ raise_exception('Bad id') if c.id | length != 9 }}"
                                             "[TOOL_CALLS]{{ [c.function] | tojson }}#{{ c.id }}"),
                                  kCallChat, kTools)
                               .text;
  const std::string id = text.substr(text.find('#') + 1, 9);
  EXPECT_TRUE(text.ends_with("#" + id + "(2" + id + ")")) << text;
}

TEST_F(ChatTemplates, ToolsAreNeverIgnored) {
  const std::string text = render(kAlternating, kCallChat, kTools).text;
  EXPECT_TRUE(text.starts_with("[# Tools"));
  EXPECT_TRUE(holds(text, R"({"type": "function", "function": {"name": "add", "description": "Sums"}})"));
  EXPECT_TRUE(holds(text,
                    "\n\nQ][<tool_call>\n{\"name\": \"add\", \"arguments\": {\"é\": 1}}\n</tool_call>]"
                    "[<tool_response>\n2\n</tool_response>]"));

  const std::string other = with_calls("<call {{ c.function.name }}>{{ c.function.arguments.values() | join }}");
  EXPECT_TRUE(holds(error_of([&] { render(other, user_says("Q"), kTools); }), "syntax that is not supported"));
  EXPECT_EQ(render(other, user_says("Q"), "[]").text, "(Q)");
}

TEST_F(ChatTemplates, OnlyTheTemplateOpensReasoning) {
  const char* source = "{{ messages[0].content }}<think>\n{{ '</think>' if enable_thinking is false }}";
  EXPECT_TRUE(ChatTemplate(source, tokenizer_).has_reasoning());
  EXPECT_FALSE(ChatTemplate(kHermes, tokenizer_).has_reasoning());
  EXPECT_TRUE(render(source, user_says("Q")).starts_in_reasoning);
  EXPECT_FALSE(render(source, user_says("Q"), "null", R"({"enable_thinking": false})").starts_in_reasoning);
  EXPECT_FALSE(render("{{ messages[0].content }}", user_says("<think>")).starts_in_reasoning);
}

TEST_F(ChatTemplates, LongChatsAndLongMessagesFit) {
  Json chat = Json::array();
  for (int turn = 0; turn < 5000; ++turn) chat.push_back({{"role", "user"}, {"content", "Hi"}});
  chat.push_back({{"role", "user"}, {"content", std::string(size_t{2} << 20U, '1')}});
  EXPECT_EQ(count(render(kHermes, chat.dump()), "<|im_end|>"), 5001);
}

TEST_F(ChatTemplates, TheSourceIsTheModelsOrAFile) {
  Vocabulary vocabulary;
  EXPECT_TRUE(holds(error_of([&] { load_template_source("", vocabulary); }), "--chat-template"));
  vocabulary.chat_template = "own";
  EXPECT_EQ(load_template_source("", vocabulary), "own");
  const TemporaryFolder folder;
  EXPECT_TRUE(holds(error_of([&] { built_in(folder / "file"); }), "there is no file"));
  write_file_atomically(folder / "file", "\xEF\xBB\xBF{% if not messages %}\r\na\r\nb\r\n{% endif %}\r\n");
  EXPECT_EQ(render(built_in(folder / "file"), "[]").text, "a\nb\n");
  write_file_atomically(folder / "file", R"({"bos_token": "<s>", "chat_template": "{{ messages }}\n"})");
  EXPECT_EQ(built_in(folder / "file"), "{{ messages }}\n");
  for (const char* text : {R"({"bos_token": "<s>"})", "You are helpful."}) {
    write_file_atomically(folder / "file", text);
    EXPECT_TRUE(holds(error_of([&] { built_in(folder / "file"); }), "holds no chat template"));
  }
}

}  // namespace
}  // namespace dllama
