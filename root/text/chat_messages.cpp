#include "root/text/chat_messages.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "common/system/error.h"
#include "root/text/jinja/from_json.h"
#include "root/text/jinja/printing.h"

namespace dllama {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::None;
using jinja::Value;

constexpr std::array<std::string_view, 4> kRoles{"system", "user", "assistant", "tool"};

struct Turn {
  std::string role;
  /// A string, a list of parts, or neither for no content.
  Value content;
  /// The message's other fields, without those that are null.
  Dict fields;
};

const std::string& text_of(const Value& string) { return string.string().text(); }

bool is_image(const Value& part) { return text_of(part.dict().at("type")) == "image"; }

Value text_part(const Value& text) { return Dict{{"type", Value::plain("text")}, {"text", text}}; }

List parts_of(const Value& content) {
  if (content.is<List>()) return content.list();
  return content.is<MarkedText>() ? List{text_part(content)} : List();
}

/// A line for each part.
MarkedText flattened(const List& parts) {
  MarkedText text;
  for (size_t at = 0; at < parts.size(); ++at) {
    if (at > 0 && !is_image(parts[at - 1])) text.append("\n", false);
    if (is_image(parts[at])) {
      text.append(fmt::format("{}\n", kImageMark), true);
    } else {
      text.append(parts[at].dict().at("text").string());
    }
  }
  return text;
}

/// One turn with the contents of several, which blank lines part.
Turn merged(std::string_view role, const std::vector<Value>& contents) {
  List parts;
  MarkedText text;
  const auto end_text = [&] {
    if (text.size() > 0) parts.push_back(text_part(std::exchange(text, {})));
  };
  for (const Value& content : contents) {
    std::string_view gap = "\n\n";
    for (const Value& part : parts_of(content)) {
      if (text.size() > 0) text.append(gap, false);
      gap = "\n";
      if (is_image(part)) {
        end_text();
        parts.push_back(part);
      } else {
        text.append(part.dict().at("text").string());
      }
    }
  }
  if (parts.empty()) return {std::string(role), std::move(text)};
  end_text();
  return {std::string(role), std::move(parts)};
}

Turn read_turn(const Dict& message) {
  Turn turn{text_of(message.at("role")), message.at("content")};
  if (!std::ranges::contains(kRoles, turn.role)) throw Error("a message has an unknown role");
  for (const auto& [key, value] : message.entries()) {
    const std::string& name = text_of(key);
    if (name == "role" || name == "content" || value.is<None>()) continue;
    if (name != "tool_calls" || value.is_true()) turn.fields.set(key, value);
  }
  return turn;
}

/// Text that is not JSON stays as it is: a model may have written it.
Value parsed_arguments(const Value& arguments) {
  if (!arguments.is_true()) return Dict();
  const Value parsed = jinja::parse_json(text_of(arguments));
  return parsed.is<jinja::Undefined>() ? arguments : parsed;
}

/// Nine letters and digits, and the same in every request.
Value short_id(const Value& id) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  constexpr size_t kSize = 9;
  const std::string text = text_of(jinja::to_string(id));
  if (text.size() == kSize && text.find_first_not_of(kDigits) == std::string::npos) return id;
  std::string digits;
  for (uint64_t hash = XXH3_64bits(text.data(), text.size()); digits.size() < kSize; hash /= kDigits.size()) {
    digits += kDigits[hash % kDigits.size()];
  }
  return Value::plain(digits);
}

Value adapted_call(Dict call, const TemplateHabits& habits) {
  const Dict given = call.at("function").dict();
  const Value arguments = given.at("arguments");
  call.set("type", Value::plain("function"));
  call.set("function", Dict{{"name", given.at("name")},
                            {"arguments", habits.wants_string_arguments ? arguments : parsed_arguments(arguments)}});
  if (habits.wants_short_ids) call.set("id", short_id(call.at("id")));
  return call;
}

Value adapted_content(const Turn& turn, const TemplateHabits& habits) {
  const List parts = parts_of(turn.content);
  // Templates that take both forms often read only the first part, or none, in turns other than the user's.
  const bool wants_parts =
      !habits.takes_strings || (habits.takes_parts && turn.role == "user" && turn.content.is<List>());
  if (!wants_parts) return flattened(parts);
  if (parts.empty() || (!habits.takes_images && std::ranges::any_of(parts, is_image))) {
    return List{text_part(flattened(parts))};
  }
  return parts;
}

Value adapted_message(const Turn& turn, const TemplateHabits& habits) {
  Dict message{{"role", Value::marked(turn.role)}, {"content", adapted_content(turn, habits)}};
  for (const auto& [key, value] : turn.fields.entries()) message.set(key, value);
  if (const Value calls = message.at("tool_calls"); calls.is_true()) {
    List adapted;
    for (const Value& call : calls.list()) adapted.push_back(adapted_call(call.dict(), habits));
    message.set("tool_calls", std::move(adapted));
    if (habits.wants_null_content) message.set("content", None{});
  }
  if (turn.role == "tool" && habits.wants_short_ids) message.set("tool_call_id", short_id(message.at("tool_call_id")));
  return message;
}

Value tools_in_words(const List& tools) {
  std::string text = "# Tools\n\nYou can call these functions:\n<tools>\n";
  for (const Value& tool : tools) text += text_of(jinja::to_json(tool)) + '\n';
  text +=
      "</tools>\n\nTo call one, answer with its name and arguments as JSON, in this form:\n"
      "<tool_call>\n{\"name\": <function-name>, \"arguments\": <args-json-object>}\n</tool_call>\n"
      "Its result will come between <tool_response> and </tool_response>.";
  return Value::plain(text);
}

Turn with_calls_in_words(const Turn& turn) {
  const Value calls = turn.fields.at("tool_calls");
  if (!calls.is_true()) return turn;
  List parts = turn.content.is_true() ? parts_of(turn.content) : List();
  for (const Value& call : calls.list()) {
    const Value json = jinja::to_json(adapted_call(call.dict(), {}).dict().at("function"));
    parts.push_back(text_part(Value::plain(fmt::format("<tool_call>\n{}\n</tool_call>", text_of(json)))));
  }
  Turn result{turn.role, flattened(parts)};
  for (const auto& [key, value] : turn.fields.entries()) {
    if (text_of(key) != "tool_calls") result.fields.set(key, value);
  }
  return result;
}

Value result_in_words(const Value& content) {
  List parts = parts_of(content);
  parts.insert(parts.begin(), text_part(Value::plain("<tool_response>")));
  parts.push_back(text_part(Value::plain("</tool_response>")));
  return parts;
}

/// Describes the tools in the system message, and writes calls and results as plain turns in the Hermes syntax.
std::vector<Turn> with_tools_in_words(const std::vector<Turn>& turns, const Value& tools) {
  std::vector<Turn> result;
  for (auto turn = turns.begin(); turn != turns.end();) {
    if (turn->role != "tool") {
      result.push_back(with_calls_in_words(*turn++));
      continue;
    }
    // Results, and a question right after them, make one turn, since many templates need the roles to alternate.
    std::vector<Value> contents;
    for (; turn != turns.end() && turn->role == "tool"; ++turn) contents.push_back(result_in_words(turn->content));
    if (turn != turns.end() && turn->role == "user") contents.push_back((turn++)->content);
    result.push_back(merged("user", contents));
  }
  if (tools.is_true()) {
    if (result.empty() || result[0].role != "system") result.insert(result.begin(), Turn());
    result[0] = merged("system", {result[0].content, tools_in_words(tools.list())});
  }
  return result;
}

/// Joins the system messages into one at the start, or into the user's first turn.
void gather_system(std::vector<Turn>& turns, bool keeps_role) {
  std::vector<Value> contents;
  for (const Turn& turn : turns) {
    if (turn.role == "system") contents.push_back(turn.content);
  }
  if (std::erase_if(turns, [](const Turn& turn) { return turn.role == "system"; }) == 0) return;
  if (!keeps_role && !turns.empty() && turns[0].role == "user") {
    contents.push_back(turns[0].content);
    turns.erase(turns.begin());
  }
  turns.insert(turns.begin(), merged(keeps_role ? "system" : "user", contents));
}

}  // namespace

Dict adapt_chat(const Value& messages, const Value& tools, const TemplateHabits& habits) {
  std::vector<Turn> turns;
  for (const Value& message : messages.list()) turns.push_back(read_turn(message.dict()));
  if (!habits.takes_tools) turns = with_tools_in_words(turns, tools);
  if (!habits.takes_system || !habits.takes_later_system) gather_system(turns, habits.takes_system);
  List adapted;
  for (const Turn& turn : turns) adapted.push_back(adapted_message(turn, habits));
  const Value no_tools = habits.wants_tool_list ? Value(List()) : None{};
  return {{"messages", std::move(adapted)}, {"tools", habits.takes_tools && tools.is_true() ? tools : no_tools}};
}

size_t count_images(const Value& messages) {
  size_t count = 0;
  for (const Value& message : messages.list()) {
    count += std::ranges::count_if(parts_of(message.dict().at("content")), is_image);
  }
  return count;
}

}  // namespace dllama
