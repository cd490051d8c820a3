#include "root/text/chat_template.h"

#include "common/system/error.h"
#include "root/text/jinja/from_json.h"
#include "root/text/jinja/template.h"
#include "root/text/jinja/text.h"
#include "root/text/markers.h"
#include "root/text/template_probes.h"

namespace dllama {
namespace {

bool ends_in_reasoning(const MarkedText& text) {
  const size_t end = jinja::right_stripped(text.text()).size();
  return end >= kThinkOpen.size() && text.has_marked_at(end - kThinkOpen.size(), kThinkOpen);
}

}  // namespace

struct ChatTemplate::State {
  State(const std::string& source, const Tokenizer& model_tokenizer)
      : tokenizer(model_tokenizer), program(source), reasons(source.contains(kThinkClose)) {
    const Vocabulary& vocabulary = tokenizer.vocabulary();
    if (vocabulary.begin_token) bos_token = vocabulary.tokens[*vocabulary.begin_token].text;
    if (!vocabulary.end_tokens.empty() && vocabulary.end_tokens[0] < tokenizer.size()) {
      eos_token = vocabulary.tokens[vocabulary.end_tokens[0]].text;
    }
    findings = probe_template([&](jinja::Dict chat) { return render(std::move(chat)); });
    const std::string output = std::exchange(findings.output, {});
    reasons = reasons || output.contains(kThinkOpen);
    reserved = tokenizer.reserved_by(source + output + bos_token + eos_token);
  }

  [[nodiscard]] MarkedText render(jinja::Dict variables) const {
    variables.set("bos_token", jinja::Value::marked(bos_token));
    variables.set("eos_token", jinja::Value::marked(eos_token));
    variables.set("add_generation_prompt", true);
    if (variables.at("documents").is<jinja::Undefined>()) variables.set("documents", jinja::None{});
    return program.render(variables);
  }

  const Tokenizer& tokenizer;
  jinja::Template program;
  bool reasons;
  std::string bos_token;
  std::string eos_token;
  TemplateFindings findings;
  std::vector<bool> reserved;
};

ChatTemplate::ChatTemplate(const std::string& source, const Tokenizer& tokenizer)
    : state_(std::make_unique<const State>(source, tokenizer)) {}

ChatTemplate::ChatTemplate(ChatTemplate&& other) noexcept = default;

ChatTemplate::~ChatTemplate() = default;

ChatPrompt ChatTemplate::render(const ChatInput& input) const {
  const jinja::Value messages = jinja::from_json(input.messages);
  const jinja::Value tools = jinja::from_json(input.tools);
  if (tools.is_true() && !state_->findings.tool_syntax) {
    throw Error("the chat template writes tool calls in a syntax that is not supported");
  }
  const jinja::Value given = jinja::from_json(input.variables);
  jinja::Dict variables = given.is_true() ? given.dict() : jinja::Dict();
  const jinja::Dict chat = adapt_chat(messages, tools, state_->findings.habits);
  for (const auto& [name, value] : chat.entries()) variables.set(name, value);
  const MarkedText text = state_->render(std::move(variables));

  const size_t images = count_images(messages);
  auto [tokens, places] = state_->tokenizer.encode_marked(text, state_->reserved, images > 0 ? kImageMark : "");
  if (places.size() != images) {
    throw Error("the chat has {} images, but the chat template makes places for {}", images, places.size());
  }
  return {text.text(), std::move(tokens), std::move(places), ends_in_reasoning(text)};
}

ToolSyntax ChatTemplate::tool_syntax() const { return state_->findings.tool_syntax.value_or(ToolSyntax::Hermes); }

bool ChatTemplate::has_reasoning() const { return state_->reasons; }

}  // namespace dllama
