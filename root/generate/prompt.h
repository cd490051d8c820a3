#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/model/spec.h"

namespace dllama {

/// Rows of a prompt whose embeddings come from an image.
struct ImageRows {
  size_t position;
  size_t count;
  /// Equal only for equal rows.
  uint64_t key;
  /// Gives [count][width], valid until the next such call. Not called for rows that are in the KV cache.
  std::function<std::span<const float>()> embed;
};

struct Prompt {
  /// 0 at the rows of images.
  std::vector<Token> tokens;
  std::vector<ImageRows> images;
};

}  // namespace dllama
