// RoPE frequencies, in radians per position for each pair of a head's channels.
#pragma once

#include <cstddef>
#include <vector>

namespace dllama {

std::vector<float> rope_frequencies(size_t head_size, double theta);

/// Linear scaling: every frequency is slowed by the same factor.
void slow_all_frequencies(std::vector<float>& frequencies, double factor);

struct Llama3Scaling {
  double factor;
  double low_frequency_factor;
  double high_frequency_factor;
  double original_context;
};

/// Slows the frequencies that turn few times over the original context, and leaves those that turn many times.
void apply_llama3_scaling(std::vector<float>& frequencies, const Llama3Scaling& scaling);

}  // namespace dllama
