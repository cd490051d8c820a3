#pragma once

#include "root/files/model.h"
#include "root/generate/speculator.h"

namespace dllama {

class LocalNode;

/// Loads a small model on this node alone. It must share the large model's tokens; the node must outlive the result.
DraftModel load_draft_model(Model model, LocalNode& node, size_t context, size_t token_limit);

}  // namespace dllama
