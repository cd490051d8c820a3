// Models as Hugging Face stores them: config.json, safetensors and tokenizer.json.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "root/files/model.h"
#include "root/text/vocabulary.h"

namespace dllama {

/// Gives the path of one of a model's files, in a folder or from the hub, or nothing if it has no such file.
using FileFinder = std::function<std::optional<Path>(const std::string& name)>;

NamedTensors read_safetensors(const MappedFile& file);
/// From model.safetensors, or from all its parts.
NamedTensors read_huggingface_tensors(const FileFinder& find);
Model read_huggingface_model(const FileFinder& find);
Vocabulary read_huggingface_tokenizer(const FileFinder& find);

}  // namespace dllama
