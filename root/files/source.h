// Where a model that the user names is to be found.
#pragma once

#include <string>

#include "root/files/huggingface.h"

namespace dllama {

/// The file that `source` means: a path, or a GGUF on the hub, which is downloaded with all its parts.
///
/// The hub's are named owner/repo:QUANT or owner/repo:FILE.gguf; a repository whose name ends in GGUF gives its Q4_K_M.
Path file_for(const std::string& source);

/// A way to the files of a folder or of a hub repository of safetensors; nothing for what is a single file.
FileFinder finder_for(const std::string& source);
FileFinder folder_finder(const Path& folder);

}  // namespace dllama
