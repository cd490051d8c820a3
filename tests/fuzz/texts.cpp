// Chat templates, schemas and request bodies.
#include <nlohmann/json.hpp>

#include "root/api/api_request.h"
#include "root/files/open.h"
#include "root/files/template_source.h"
#include "root/grammar/answer_constraint.h"
#include "root/grammar/token_trie.h"
#include "root/text/answer_reader.h"
#include "root/text/chat_template.h"
#include "tests/fuzz/target.h"

namespace dllama {
namespace {

const Tokenizer& tokenizer() {
  static const Tokenizer shared(open_vocabulary(DLLAMA_TEST_DATA "/llama3.json"));
  return shared;
}

constexpr const char* kChat = R"({"messages": [{"role": "system", "content": "Be brief"},
  {"role": "user", "content": [{"type": "text", "text": "Hi <|eot_id|>"}]}], "max_tokens": 9, "stop": ["a"], "seed": 1,
  "stream": true, "stream_options": {"include_usage": true}, "logit_bias": {"3": -2}, "logprobs": true, "top_logprobs": 2,
  "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}], "tool_choice": "required",
  "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "string"}}}})";

void render(const std::string& source) {
  static const auto chat = nlohmann::ordered_json::parse(kChat);
  std::ignore = ChatTemplate(source, tokenizer()).render({chat["messages"], chat["tools"], {}});
}

std::vector<std::string> template_seeds() {
  std::vector<std::string> seeds{
      R"({% macro f(a, b=2) %}{{ a ~ b | tojson(indent=2) }}{% endmacro %}{% set n = namespace(x=[1, 2.5, none]) %}
{%- for m in messages[::-1] if m.role in ['user', 'system'] -%}{{ f(loop.index0 // 2 % 3) }}{{ m.content | trim | replace('a', 'b') }}
{% set n.x = n.x + [{'k': m.content.split(' ')[-1].upper()}] %}{% if loop.last %}{% break %}{% endif %}{% endfor %}
{{ n.x | selectattr('k', 'defined') | map(attribute='k') | join(', ') * 2 }}{{ range(3) | list | length }}{# c #})"};
  for (const char* name : {"llama2", "llama3", "deepSeek3", "chatml"}) seeds.push_back(load_template_source(name, {}));
  return seeds;
}

/// Walks the masks for a few tokens, and reads what comes of that.
void follow(const std::string& schema) {
  static const TokenTrie trie(tokenizer().vocabulary());
  AnswerFormat format{.schema = schema};
  if (schema.size() % 2 == 1) format = {.tools = {{"f", schema}}, .choice = ToolChoice::Required};
  const std::unique_ptr<Constraint> constraint = make_constraint(format, trie);
  AnswerReader reader(format, {}, tokenizer().vocabulary(), LeadingSpace::Drop);
  Constraint::State state = constraint->start();
  for (size_t step = 0, token = schema.size(); step < 48; ++step) {
    const std::span<const uint32_t> allowed = constraint->allowed(state);
    do {
      token = (token + 1) % tokenizer().size();
    } while ((allowed[token / 32] >> token % 32 & 1U) == 0);
    if (tokenizer().is_end(token)) break;
    reader.push(token);
    state = constraint->after(state, token).value();
  }
}

std::vector<std::string> schema_seeds() {
  return {
      R"({"type": "object", "properties": {"a": {"$ref": "#/$defs/t"}, "b": {"enum": [1, "x", null]}}, "required": ["a"],
  "$defs": {"t": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/t"}, "minItems": 1, "maxItems": 3},
  {"type": "integer", "minimum": -5, "exclusiveMaximum": 120}, {"type": ["string", "null"], "maxLength": 4},
  {"type": "string", "format": "date"}, {"type": "number", "maximum": 1.5}]}}, "additionalProperties": {"const": true}})"};
}

}  // namespace

std::vector<FuzzTarget> text_targets() {
  return {{"template", render, template_seeds},
          {"schema", follow, schema_seeds},
          {"chat-request", [](const std::string& body) { parse_request(body, Route::Chat); },
           [] { return std::vector<std::string>{kChat}; }},
          {"completion-request", [](const std::string& body) { parse_request(body, Route::Text); },
           [] {
             return std::vector<std::string>{R"({"prompt": [1, 2], "logprobs": 2, "stop": "a", "top_p": 0.5, "n": 1})"};
           }}};
}

}  // namespace dllama
