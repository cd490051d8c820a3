// The model families that dllama runs, and what the file formats call their tensors.
#pragma once

#include <string>
#include <string_view>

#include "common/model/spec.h"

namespace dllama {

struct Architecture {
  /// GGUF's name for it.
  std::string_view name;
  /// Beyond kLanguageBasics and a mixture's router.
  RoleSet extra_roles;
  /// In GGUF files. Hugging Face always rotates halves.
  RopeLayout rope_layout = RopeLayout::Halves;
  Activation activation = Activation::Silu;
  /// Whether embeddings are multiplied by the root of the width.
  bool scales_embedding = false;
  /// Unless a file says otherwise, every layer has the window but each this many'th; 0 spares none.
  size_t window_period = 0;

  /// Sets all that follows from the architecture. The spec's sizes must be set.
  void apply_to(ModelSpec& spec) const;
};

/// Throws Error for one that is not supported.
const Architecture& find_architecture(std::string_view gguf_name);

void set_window(ModelSpec& spec, size_t window, size_t period);

/// A stack of experts is one tensor in GGUF, except in early files.
std::string gguf_tensor_name(const ModelSpec& spec, TensorId id);
std::string gguf_expert_name(TensorId id);
std::string huggingface_tensor_name(const ModelSpec& spec, TensorId id, bool is_mixtral);

}  // namespace dllama
