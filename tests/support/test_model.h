// Small random models, made in memory.
#pragma once

#include <vector>

#include "root/files/model.h"

namespace dllama {

struct TestShape {
  size_t width, hidden, layers, heads, kv_heads, vocabulary;
};

inline constexpr TestShape kTinyShape{512, 1536, 4, 8, 4, 1024};
/// Nothing here divides evenly.
inline constexpr TestShape kOddShape{576, 1536, 4, 9, 3, 1031};
inline constexpr TestShape kSmallShape{128, 256, 2, 4, 2, 300};

inline constexpr double kTestRopeTheta = 500000;

/// Matrices of `type`, the rest F32; RoPE on adjacent pairs; a context of 1,024.
Model make_test_model(const TestShape& shape, WeightType type, unsigned seed = 0);

std::vector<float> values_of(const Model& model, TensorId id);
std::vector<Token> random_tokens(size_t count, size_t vocabulary, unsigned seed = 0);

}  // namespace dllama
