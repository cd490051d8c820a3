// Recasts OpenAI's messages as a template expects them.
#pragma once

#include "root/text/jinja/value.h"

namespace dllama {

inline constexpr std::string_view kImageMark = "<image>";

/// What a template can take. With the defaults, a chat is passed on much as it came.
struct TemplateHabits {
  /// Content as a string, and as a list of parts.
  bool takes_strings = true;
  bool takes_parts = true;
  /// It writes kImageMark for an image part.
  bool takes_images = true;
  /// A system message at the start, and further ones.
  bool takes_system = true;
  bool takes_later_system = true;
  /// It writes both the tools and the calls.
  bool takes_tools = true;
  /// Without tools, it needs an empty list and fails on none.
  bool wants_tool_list = false;

  /// How a turn with calls must look.
  bool wants_null_content = false;
  bool wants_string_arguments = false;
  bool wants_short_ids = false;
};

/// The variables `messages` and `tools`, from those of a ChatInput. Only roles, and kImageMark in place of an image,
/// are marked.
jinja::Dict adapt_chat(const jinja::Value& messages, const jinja::Value& tools, const TemplateHabits& habits);

size_t count_images(const jinja::Value& messages);

}  // namespace dllama
