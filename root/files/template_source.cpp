#include "root/files/template_source.h"

#include <array>

#include "root/files/json_file.h"
#include "root/files/text_file.h"

namespace dllama {
namespace {

constexpr std::string_view kLlama2 = R"(
{%- set has_system = messages and messages[0].role == 'system' %}
{%- for message in messages[1 if has_system else 0:] %}
  {%- if message.role == 'user' %}
    {%- set system = '<<SYS>>\n' + messages[0].content + '\n<</SYS>>\n\n' if has_system and loop.first else '' %}
    {{- bos_token + '[INST] ' + (system + message.content) | trim + ' [/INST]' }}
  {%- elif message.role == 'assistant' %}
    {{- ' ' + message.content | trim + ' ' + eos_token }}
  {%- endif %}
{%- endfor %})";

constexpr std::string_view kLlama3 = R"(
{{- bos_token }}
{%- for message in messages %}
  {{- '<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + message.content | trim + '<|eot_id|>' }}
{%- endfor %}
{{- '<|start_header_id|>assistant<|end_header_id|>\n\n' }})";

constexpr std::string_view kDeepSeek3 = R"(
{{- bos_token + messages | selectattr('role', 'eq', 'system') | join('\n\n', attribute='content') }}
{%- for message in messages %}
  {%- if message.role == 'user' %}
    {{- '<｜User｜>' + message.content }}
  {%- elif message.role == 'assistant' %}
    {{- '<｜Assistant｜>' + message.content.split('</think>')[-1] + '<｜end▁of▁sentence｜>' }}
  {%- endif %}
{%- endfor %}
{{- '<｜Assistant｜><think>\n' }})";

constexpr std::string_view kChatMl = R"(
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' }})";

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kBuiltIn{
    {{"llama2", kLlama2}, {"llama3", kLlama3}, {"deepSeek3", kDeepSeek3}, {"chatml", kChatMl}}};
constexpr std::string_view kChoices = "llama2, llama3, deepSeek3, chatml or a Jinja file";

}  // namespace

std::string chat_template_in(const Json& settings) {
  const Json& given = member(settings, "chat_template");
  if (given.is_string()) return given;
  for (const Json& named : given) {
    if (member(named, "name") == "default") return setting<std::string>(named, "template");
  }
  return "";
}

std::string read_template_file(const Path& path) {
  constexpr size_t kLargestFile = size_t{16} << 20U;
  const std::string text = read_text_file(path, kLargestFile);
  return Json::accept(text) ? chat_template_in(parse_json_object(text, path.string())) : text;
}

std::string load_template_source(const std::string& flag, const Vocabulary& vocabulary) {
  if (flag.empty()) {
    if (vocabulary.chat_template.empty())
      throw Error("the model has no chat template: give --chat-template {}", kChoices);
    return vocabulary.chat_template;
  }
  for (const auto& [name, source] : kBuiltIn) {
    if (flag == name) return std::string(source);
  }
  if (std::error_code error; !std::filesystem::exists(flag, error)) {
    throw UsageError("--chat-template must be {}, and there is no file '{}'", kChoices, flag);
  }
  std::string text = read_template_file(flag);
  if (!text.contains("messages")) throw Error("{} holds no chat template: nothing in it reads `messages`", flag);
  return text;
}

}  // namespace dllama
