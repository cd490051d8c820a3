#pragma once

#include <array>
#include <string_view>

namespace dllama {

struct ShortName {
  std::string_view name;
  std::string_view source;
};

/// None of these needs an account on the hub.
inline constexpr std::array<ShortName, 10> kShortNames{{
    {"smollm2-360m", "HuggingFaceTB/SmolLM2-360M-Instruct"},
    {"smollm2-1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct"},
    {"smolvlm-256m", "HuggingFaceTB/SmolVLM-256M-Instruct"},
    {"llama3.2-3b", "bartowski/Llama-3.2-3B-Instruct-GGUF:Q4_K_M"},
    {"llama3.1-8b", "bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Q4_K_M"},
    {"gemma3-4b", "ggml-org/gemma-3-4b-it-GGUF:Q4_K_M"},
    {"gemma3-12b", "ggml-org/gemma-3-12b-it-GGUF:Q4_K_M"},
    {"qwen3-4b", "Qwen/Qwen3-4B-GGUF:Q4_K_M"},
    {"qwen3-8b", "Qwen/Qwen3-8B-GGUF:Q4_K_M"},
    {"qwen3-30b-a3b", "Qwen/Qwen3-30B-A3B-GGUF:Q4_K_M"},
}};

}  // namespace dllama
