#include "root/text/markers.h"

#include <algorithm>

namespace dllama {

// seek_marker relies on this: a marker cannot start inside another.
static_assert(std::ranges::all_of(kMarkers, [](std::string_view marker) { return marker.rfind(marker[0]) == 0; }));

CallSpelling call_spelling(ToolSyntax syntax) {
  CallSpelling spelling{.opening = R"( { "name":)",
                        .before_name = R"( ")",
                        .before_arguments = R"(", "arguments": )",
                        .after_arguments = " }"};
  switch (syntax) {
    case ToolSyntax::Hermes:
      spelling.trigger = kHermesOpen;
      spelling.after_arguments.append(" ").append(kHermesClose);
      spelling.separator.append(" ").append(kHermesOpen);
      break;
    case ToolSyntax::Llama3:
      spelling.trigger = kLlamaTag;
      spelling.before_arguments = R"(", "parameters": )";
      spelling.may_be_bare = true;
      break;
    case ToolSyntax::MistralList:
      spelling.trigger = kMistralCalls;
      spelling.list_open = " [";
      spelling.separator += ',';
      spelling.list_close = " ]";
      break;
    case ToolSyntax::MistralArgs:
      spelling = {.trigger = std::string(kMistralCalls), .before_name = " "};
      spelling.before_arguments.append(kMistralArguments).append(" ");
      spelling.separator.append(" ").append(kMistralCalls);
      break;
  }
  return spelling;
}

std::optional<size_t> match_pattern(std::string_view pattern, size_t matched, char byte) {
  const size_t next = pattern.find_first_not_of(' ', matched);
  if (next == std::string_view::npos) return std::nullopt;
  if (next > matched && is_json_space(byte)) return matched;
  if (pattern[next] == byte) return next + 1;
  return std::nullopt;
}

size_t seek_marker(std::string_view marker, size_t matched, char byte) {
  if (marker[matched] == byte) return matched + 1;
  return marker[0] == byte ? 1 : 0;
}

}  // namespace dllama
