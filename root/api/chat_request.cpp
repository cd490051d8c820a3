#include "root/api/chat_request.h"

#include <openssl/evp.h>

#include "root/api/api_json.h"
#include "root/api/api_limits.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

std::optional<std::vector<std::byte>> from_base64(std::string_view encoded) {
  std::string digits(encoded);
  std::erase_if(digits, [](char digit) { return digit == '\n' || digit == '\r' || digit == ' '; });
  digits.erase(digits.find_last_not_of('=') + 1);
  if (digits.size() % 4 == 1 || digits.contains('=')) return std::nullopt;
  const size_t size = digits.size() * 3 / 4;
  digits.append((4 - digits.size() % 4) % 4, '=');
  std::vector<std::byte> bytes(digits.size() / 4 * 3);
  const int decoded =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(digits.data()), static_cast<int>(digits.size()));
  if (decoded != static_cast<int>(bytes.size())) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

void read_image(const Field& image, Chat& chat) {
  const Field url = image.json().is_string() ? image : image["url"];
  const std::string_view text = url.text();
  const size_t comma = text.substr(0, 256).find(',');
  const std::string head = comma == std::string_view::npos ? "" : lower_case(std::string(text.substr(0, comma)));
  if (!head.starts_with("data:") || !head.ends_with(";base64")) {
    url.refuse("must be a data URL, such as data:image/png;base64,...; this server fetches no URL and reads no file");
  }
  if (chat.images.size() == kMostImages) url.refuse(fmt::format("is over the limit of {} images", kMostImages));
  std::optional<std::vector<std::byte>> file = from_base64(text.substr(comma + 1));
  if (!file) url.refuse("is not valid base64");
  chat.images.push_back({url.name(), std::move(*file)});
}

const std::string& counted_text(const Field& field, Chat& chat) {
  chat.text_bytes += field.text().size();
  return field.text();
}

ApiJson read_content(const Field& content, Chat& chat) {
  if (!content.json().is_array()) return counted_text(content, chat);
  ApiJson parts = ApiJson::array();
  for (const Field& part : content.list()) {
    const std::string type = part["type"].text();
    if (type == "text" || type == "refusal") {
      parts.push_back({{"type", "text"}, {"text", counted_text(part[type], chat)}});
    } else if (type == "image_url") {
      read_image(part[type], chat);
      parts.push_back({{"type", "image"}});
    } else {
      part["type"].refuse("must be text or image_url", "unsupported_value");
    }
  }
  return parts;
}

Field function_of(const Field& owner) {
  if (owner["type"] && owner["type"].text() != "function")
    owner["type"].refuse("must be function", "unsupported_value");
  return owner["function"];
}

ApiJson read_call(const Field& call) {
  const Field function = function_of(call);
  const Field arguments = function["arguments"];
  const std::string text = arguments.json().is_object() ? to_text(arguments.json())
                           : arguments                  ? arguments.text()
                                                        : "{}";
  return {{"id", call["id"] ? call["id"].text() : ""},
          {"type", "function"},
          {"function", {{"name", function["name"].text()}, {"arguments", text}}}};
}

ApiJson read_message(const Field& given, Chat& chat) {
  const std::string role = given["role"].text() == "developer" ? "system" : given["role"].text();
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    given["role"].refuse("must be system, developer, user, assistant or tool");
  }
  for (const char* key : {"function_call", "audio"}) {
    if (given[key]) given[key].refuse("is not supported", "unsupported_parameter");
  }
  ApiJson message{{"role", role}};
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (given[key]) message[key] = given[key].text();
  }
  for (const Field& call : given["tool_calls"].list()) message["tool_calls"].push_back(read_call(call));
  const bool may_be_null = role == "assistant" || role == "tool";
  message["content"] = may_be_null && !given["content"] ? ApiJson() : read_content(given["content"], chat);
  return message;
}

void read_tool_choice(const Field& choice, AnswerFormat& format) {
  if (choice.json().is_object()) {
    format.choice = ToolChoice::Named;
    format.chosen_tool = function_of(choice)["name"].text();
  } else if (choice.json() == "none") {
    format.choice = ToolChoice::None;
  } else if (choice.json() == "required") {
    format.choice = ToolChoice::Required;
  } else if (choice && choice.json() != "auto") {
    choice.refuse("must be none, auto, required or a function");
  }
}

/// Returns what the model is shown.
ApiJson read_tools(const Field& body, AnswerFormat& format) {
  ApiJson shown;
  for (const Field& tool : body["tools"].list()) {
    const Field function = function_of(tool);
    const Field parameters = function["parameters"];
    format.tools.push_back(
        {function["name"].text(), parameters ? to_text(parameters.object()) : "", function["strict"].flag()});
    shown.push_back({{"type", "function"}, {"function", function.json()}});
  }
  read_tool_choice(body["tool_choice"], format);
  format.parallel = body["parallel_tool_calls"].flag(true);
  return format.may_call() ? shown : ApiJson();
}

}  // namespace

Chat read_chat(const Field& body, AnswerFormat& format) {
  Chat chat;
  ApiJson messages;
  for (const Field& message : body["messages"].list(kMostMessages)) messages.push_back(read_message(message, chat));
  if (messages.empty()) body["messages"].refuse("must hold a message");
  chat.messages = std::make_shared<ApiJson>(std::move(messages));
  chat.tools = std::make_shared<ApiJson>(read_tools(body, format));
  chat.variables = std::make_shared<ApiJson>(body["chat_template_kwargs"].object());
  return chat;
}

}  // namespace dllama
