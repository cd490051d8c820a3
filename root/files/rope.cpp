#include "root/files/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace dllama {

std::vector<float> rope_frequencies(size_t head_size, double theta) {
  std::vector<float> frequencies;
  for (size_t channel = 0; channel < head_size; channel += 2) {
    frequencies.push_back(
        static_cast<float>(std::pow(theta, -static_cast<double>(channel) / static_cast<double>(head_size))));
  }
  return frequencies;
}

void slow_all_frequencies(std::vector<float>& frequencies, double factor) {
  for (float& frequency : frequencies) frequency = static_cast<float>(frequency / factor);
}

void apply_llama3_scaling(std::vector<float>& frequencies, const Llama3Scaling& scaling) {
  for (float& frequency : frequencies) {
    const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp(
        (turns - scaling.low_frequency_factor) / (scaling.high_frequency_factor - scaling.low_frequency_factor), 0.0,
        1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / scaling.factor));
  }
}

}  // namespace dllama
