#include "root/files/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/system/error.h"

namespace dllama {

std::vector<float> rope_frequencies(size_t head_size, double theta) {
  std::vector<float> frequencies;
  for (size_t channel = 0; channel < head_size; channel += 2) {
    frequencies.push_back(
        static_cast<float>(std::pow(theta, -static_cast<double>(channel) / static_cast<double>(head_size))));
  }
  return frequencies;
}

double RopeSettings::usual_magnitude() const {
  return scaling == Scaling::Yarn && factor > 1 ? 1 + 0.1 * std::log(factor) : 1;
}

void RopeSettings::apply_to(ModelSpec& spec) const {
  constexpr double kTurn = 2 * std::numbers::pi;
  const auto size = static_cast<double>(spec.head_size);
  const auto pair_that_turns = [&](double turns) {
    return size / 2 * std::log(original_context / (turns * kTurn)) / std::log(theta);
  };
  const auto part_kept = [&](double pair, double frequency) -> double {
    if (scaling == Scaling::Llama3)
      return (original_context * frequency / kTurn - few_turns) / (many_turns - few_turns);
    if (scaling != Scaling::Yarn) return scaling == Scaling::None ? 1 : 0;
    const double first = std::max(std::floor(pair_that_turns(many_turns)), 0.0);
    const double last = std::min(std::ceil(pair_that_turns(few_turns)), size - 1);
    return 1 - (pair - first) / std::max(last - first, 1e-3);
  };
  spec.rope_frequencies = rope_frequencies(spec.head_size, theta);
  for (size_t pair = 0; pair < spec.rope_frequencies.size(); ++pair) {
    float& frequency = spec.rope_frequencies[pair];
    const double kept = std::clamp(part_kept(static_cast<double>(pair), frequency), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
    if (!divisors.empty()) frequency /= divisors[pair];
  }
  spec.rope_magnitude = static_cast<float>(magnitude.value_or(usual_magnitude()));
  if (spec.window == 0) return;
  if (!windowed_theta && spec.rope_magnitude != 1) throw Error("YaRN with a sliding window is not supported");
  spec.windowed_rope_frequencies =
      windowed_theta ? rope_frequencies(spec.head_size, *windowed_theta) : spec.rope_frequencies;
}

}  // namespace dllama
