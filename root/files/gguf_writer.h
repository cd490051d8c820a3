#pragma once

#include <optional>

#include "root/files/model.h"
#include "root/text/vocabulary.h"

namespace dllama {

/// Writes the model as llama.cpp expects it, atomically and a few rows at a time. Without a type, matrices stay as they
/// are stored. Throws Error if GGUF cannot express the model or its tokenizer.
void write_gguf(const Model& model, const Vocabulary& vocabulary, std::optional<WeightType> matrix_type,
                const Path& path);

}  // namespace dllama
