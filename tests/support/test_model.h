// Small random models, made in memory.
#pragma once

#include <vector>

#include "root/files/model.h"

namespace dllama {

struct TestShape {
  size_t width, hidden, layers, heads, kv_heads, vocabulary;
  std::string_view architecture = "llama";
  size_t experts = 1, active_experts = 1;
  /// 0 for the width over the heads.
  size_t head_size = 0;
  size_t window = 0;
};

inline constexpr TestShape kTinyShape{512, 1536, 4, 8, 4, 1024};
/// Nothing here divides evenly.
inline constexpr TestShape kOddShape{576, 1536, 4, 9, 3, 1031};
inline constexpr TestShape kSmallShape{128, 256, 2, 4, 2, 300};

/// Wide enough for superblocks.
inline constexpr TestShape kWideShape{256, 768, 2, 4, 2, 300};

inline constexpr std::array<TestShape, 6> kArchitectureShapes{{
    {128, 256, 2, 4, 2, 300, "llama", 1, 1, 0, 70},  // Mistral
    {128, 256, 2, 4, 2, 300, "llama", 4, 2},         // Mixtral
    {128, 256, 2, 4, 2, 300, "qwen2"},
    {128, 256, 2, 4, 2, 300, "qwen3", 1, 1, 64},
    {128, 96, 2, 4, 2, 300, "qwen3moe", 12, 4, 64},
    {96, 256, 7, 4, 1, 300, "gemma3", 1, 1, 32, 20},
}};

inline constexpr double kTestRopeTheta = 500000;

/// Matrices of `type`, the rest F32; RoPE as in GGUF; a context of 1,024.
Model make_test_model(const TestShape& shape, WeightType type, unsigned seed = 0);

/// A small model for each of its tensors but the embedding, in which that tensor starts with a NaN.
std::vector<Model> make_damaged_models(WeightType type);

std::vector<Token> random_tokens(size_t count, size_t vocabulary, unsigned seed = 0);

}  // namespace dllama
