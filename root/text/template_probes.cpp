#include "root/text/template_probes.h"

#include <algorithm>
#include <array>

#include "common/system/error.h"
#include "root/text/jinja/from_json.h"

namespace dllama {
namespace {

constexpr size_t kLongestOutput = size_t{2} << 20U;

constexpr std::string_view kStringChat = R"([{"role": "user", "content": "ProbeOne"}])";
constexpr std::string_view kPartsChat = R"([{"role": "user", "content": [
  {"type": "text", "text": "ProbeOne"}, {"type": "text", "text": "ProbeTwo"}]}])";
constexpr std::string_view kImageChat = R"([{"role": "user", "content": [
  {"type": "image"}, {"type": "text", "text": "ProbeOne"}]}])";
constexpr std::string_view kSystemChat = R"([
  {"role": "system", "content": "ProbeOne"}, {"role": "user", "content": "ProbeTwo"}])";
constexpr std::string_view kLaterSystemChat = R"([
  {"role": "system", "content": "ProbeOne"}, {"role": "user", "content": "A"}, {"role": "assistant", "content": "B"},
  {"role": "system", "content": "ProbeTwo"}, {"role": "user", "content": "C"}])";
constexpr std::string_view kCallChat = R"([{"role": "user", "content": "A"},
  {"role": "assistant", "tool_calls": [
    {"id": "call_0123456789", "function": {"name": "probe", "arguments": "{\"key\": \"ProbeValue\"}"}}]},
  {"role": "tool", "name": "probe", "tool_call_id": "call_0123456789", "content": "ProbeResult"}])";
constexpr std::string_view kTools = R"([{"type": "function", "function": {"name": "probe", "description": "ProbeTool",
  "parameters": {"type": "object", "properties": {"key": {"type": "string", "description": "D"}},
                 "required": ["key"]}}}])";

/// How the call of kCallChat looks in each syntax, without white space.
constexpr std::string_view kArguments = R"({"key":"ProbeValue"})";
constexpr std::array<std::pair<std::string_view, ToolSyntax>, 5> kCalls{{
    {R"(<tool_call>{"name":"probe","arguments":{"key":"ProbeValue"}}</tool_call>)", ToolSyntax::Hermes},
    {R"(<|end_header_id|>{"name":"probe","parameters":{"key":"ProbeValue"}})", ToolSyntax::Llama3},
    {R"([TOOL_CALLS][{"name":"probe","arguments":{"key":"ProbeValue"})", ToolSyntax::MistralList},
    {"[TOOL_CALLS]probe[ARGS]{", ToolSyntax::MistralArgs},
    {"[TOOL_CALLS]probe[CALL_ID]", ToolSyntax::MistralArgs},
}};

bool shows(const std::string& output, std::initializer_list<std::string_view> parts) {
  return std::ranges::all_of(parts, [&](std::string_view part) { return output.contains(part); });
}

class Prober {
 public:
  explicit Prober(FunctionRef<MarkedText(jinja::Dict)> render) : render_(render) {}

  TemplateFindings run() && {
    TemplateHabits& habits = findings_.habits;
    habits.wants_tool_list = output_for(kStringChat).empty() && output_for(kPartsChat).empty();
    const std::string parts = output_for(kPartsChat);
    // A template that expects a string may print the list itself.
    habits.takes_parts =
        shows(parts, {"ProbeOne", "ProbeTwo"}) && !shows(parts, {"ProbeOne'"}) && !shows(parts, {"ProbeOne\""});
    habits.takes_strings = !habits.takes_parts || shows(output_for(kStringChat), {"ProbeOne"});
    const std::string image = output_for(kImageChat);
    habits.takes_images = shows(image, {kImageMark, "ProbeOne"}) && image.find(kImageMark) == image.rfind(kImageMark);
    habits.takes_system = shows(output_for(kSystemChat), {"ProbeOne", "ProbeTwo"});
    habits.takes_later_system = shows(output_for(kLaterSystemChat), {"ProbeOne", "ProbeTwo"});
    probe_tools();
    return std::move(findings_);
  }

 private:
  /// With the habits found so far, and without white space. Empty if the template fails.
  std::string output_for(std::string_view chat, std::string_view tools = "null") {
    try {
      std::string text =
          render_(adapt_chat(jinja::parse_json(chat), jinja::parse_json(tools), findings_.habits)).text();
      if (text.size() > kLongestOutput) return {};
      findings_.output += text;
      std::erase_if(text, [](char byte) { return byte == ' ' || byte == '\n'; });
      return text;
    } catch (const Error&) {
      return {};
    }
  }

  /// Sets the habits to the plainest form of a call for which the output has `wanted`, and returns that output.
  std::optional<std::string> find_call_form(std::string_view wanted) {
    for (unsigned form = 0; form < 8; ++form) {
      findings_.habits.wants_short_ids = (form & 1U) != 0;
      findings_.habits.wants_null_content = (form & 2U) != 0;
      findings_.habits.wants_string_arguments = (form & 4U) != 0;
      std::string output = output_for(kCallChat, kTools);
      // Arguments that were a string and are quoted again are not the model's syntax.
      if (shows(output, {wanted, "ProbeResult"}) && !shows(output, {"\\\"ProbeValue"})) return output;
    }
    return std::nullopt;
  }

  void probe_tools() {
    std::optional<std::string> output;
    if (shows(output_for(kStringChat, kTools), {"ProbeTool"})) {
      output = find_call_form(kArguments);
      if (!output) output = find_call_form("ProbeValue");
    }
    if (!output) {
      findings_.habits.takes_tools = false;
      findings_.tool_syntax = ToolSyntax::Hermes;
      return;
    }
    for (const auto& [call, syntax] : kCalls) {
      if (shows(*output, {call})) findings_.tool_syntax = syntax;
    }
  }

  FunctionRef<MarkedText(jinja::Dict)> render_;
  TemplateFindings findings_;
};

}  // namespace

TemplateFindings probe_template(FunctionRef<MarkedText(jinja::Dict)> render) { return Prober(render).run(); }

}  // namespace dllama
