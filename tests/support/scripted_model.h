// A model whose answers are known, for testing what is built around generation.
#pragma once

#include "common/system/files.h"

namespace dllama {

/// Writes model.gguf, with a chat template, and a vision tower for it as mmproj.gguf. A message of n ASCII characters
/// takes n + 1 tokens, after the begin token, and its last character chooses the answer:
///
///   ?       "Yes!", after the reasoning "Let me see."
///   >       HTML and Markdown
///   ^       escape sequences
///   *       " la" without end
///   others  "Hello there."
void write_scripted_model(const Path& folder);

}  // namespace dllama
