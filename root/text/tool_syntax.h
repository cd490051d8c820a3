#pragma once

#include <cstdint>

namespace dllama {

/// How a family of models writes tool calls.
enum class ToolSyntax : uint8_t {
  /// <tool_call>\n{"name": .., "arguments": ..}\n</tool_call>
  Hermes,
  /// {"name": .., "parameters": ..} as the whole answer, perhaps after <|python_tag|>
  Llama3,
  /// [TOOL_CALLS][{"name": .., "arguments": ..}, ..]
  MistralList,
  /// [TOOL_CALLS]name[ARGS]{..}
  MistralArgs,
};

}  // namespace dllama
