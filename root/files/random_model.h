// Random Q40 models of well-known shapes. Speed depends on a model's shape and not on its values.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "root/files/model.h"

namespace dllama {

std::vector<std::string> shape_names();

/// Throws UsageError for an unknown name.
ModelSpec spec_of_shape(std::string_view name);

/// Takes little memory, since all its matrices are read from one pool of random blocks.
Model make_random_model(std::string_view name);

}  // namespace dllama
