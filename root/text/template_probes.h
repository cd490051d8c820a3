// Learns how a template wants its input by rendering small chats, so that no model is known by name.
#pragma once

#include <optional>

#include "common/system/function_ref.h"
#include "root/text/chat_messages.h"
#include "root/text/tool_syntax.h"

namespace dllama {

struct TemplateFindings {
  TemplateHabits habits;
  /// Nothing if the template writes calls in a syntax that is not supported.
  std::optional<ToolSyntax> tool_syntax;
  /// All that it wrote, which shows the tokens that it puts together from pieces.
  std::string output;
};

/// `render` takes the result of adapt_chat, and may throw Error.
TemplateFindings probe_template(FunctionRef<MarkedText(jinja::Dict)> render);

}  // namespace dllama
