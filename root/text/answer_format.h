// What an answer may hold: the one description that its constraint and its reader are both made from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "root/text/tool_syntax.h"

namespace dllama {

enum class Reasoning : uint8_t {
  None,
  /// The answer may start with <think>...</think>.
  MayOpen,
  /// The prompt ended after <think>.
  AlreadyOpen,
};

struct Tool {
  std::string name;
  /// A JSON Schema as text, with its keys in the caller's order. Empty for a tool without arguments.
  std::string parameters;
  /// Whether a keyword that cannot be enforced is an error. Otherwise it is passed over.
  bool strict = false;
};

enum class ToolChoice : uint8_t { None, Auto, Required, Named };

/// The schema of the response format `json_object`.
inline constexpr const char* kAnyJsonObject = R"({"type":"object"})";

/// The default is plain text.
struct AnswerFormat {
  Reasoning reasoning = Reasoning::None;
  ToolSyntax syntax = ToolSyntax::Hermes;
  std::vector<Tool> tools;
  ToolChoice choice = ToolChoice::Auto;
  /// The tool that ToolChoice::Named calls, once.
  std::string chosen_tool;
  /// Whether one answer may hold several calls.
  bool parallel = true;
  /// A JSON Schema as text, for an answer that calls no tool.
  std::optional<std::string> schema;

  [[nodiscard]] bool may_call() const { return !tools.empty() && choice != ToolChoice::None; }
};

}  // namespace dllama
