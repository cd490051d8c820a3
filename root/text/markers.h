// How reasoning and tool calls are spelled. The grammar writes these patterns, and the reader reads them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "root/text/tool_syntax.h"

namespace dllama {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";
inline constexpr std::string_view kHermesOpen = "<tool_call>";
inline constexpr std::string_view kHermesClose = "</tool_call>";
inline constexpr std::string_view kLlamaTag = "<|python_tag|>";
inline constexpr std::string_view kMistralCalls = "[TOOL_CALLS]";
inline constexpr std::string_view kMistralArguments = "[ARGS]";

/// A vocabulary may have each as a control token, as an added token, or only in pieces.
inline constexpr std::array kMarkers{kThinkOpen, kThinkClose,   kHermesOpen,      kHermesClose,
                                     kLlamaTag,  kMistralCalls, kMistralArguments};

/// Calls are: trigger list_open CALL (separator CALL)* list_close,
/// and a CALL is: opening before_name NAME before_arguments {..} after_arguments.
/// All are patterns, in which a space stands for any white space or none.
struct CallSpelling {
  std::string trigger;
  std::string list_open;
  std::string opening;
  std::string before_name;
  std::string before_arguments;
  std::string after_arguments;
  /// Empty if an answer holds one call at most.
  std::string separator;
  std::string list_close;
  /// Whether a call that starts the answer needs no trigger.
  bool may_be_bare = false;
};

CallSpelling call_spelling(ToolSyntax syntax);

constexpr bool is_json_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

/// How much of a pattern is matched after one more byte, or nothing if the byte does not fit.
std::optional<size_t> match_pattern(std::string_view pattern, size_t matched, char byte);

/// How much of a marker ends the text after one more byte. `matched` must be less than all of it.
size_t seek_marker(std::string_view marker, size_t matched, char byte);

}  // namespace dllama
