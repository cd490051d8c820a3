// The way in for every model and tokenizer. Formats are told apart by content, never by name.
#pragma once

#include <string>

#include "common/system/function_ref.h"
#include "root/files/model.h"
#include "root/files/source.h"
#include "root/text/vocabulary.h"

namespace dllama {

/// `source` is a file, a Hugging Face folder or a hub name. Matrices are held as stored, except that safetensors
/// are quantised to Q40.
Model open_model(const std::string& source);

/// `source` is a tokenizer file, or any model that has its tokenizer with it.
Vocabulary open_vocabulary(const std::string& source);

/// Maps a file, and refuses the stand-ins that failed downloads leave.
MappedFile map_model_file(const Path& path);

/// Runs `action`, and puts `name` before the message of any failure.
void blame_on(const std::string& name, FunctionRef<void()> action);

}  // namespace dllama
