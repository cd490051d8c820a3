#pragma once

#include <string>

#include "root/files/model.h"

namespace dllama {

/// What config.json says of the language model.
struct HuggingFaceConfig {
  /// Without its tensors.
  Model model;
  std::string type;
  bool ties_output;
  bool has_tower;
};

HuggingFaceConfig read_huggingface_config(const Path& path);

}  // namespace dllama
