// RoPE frequencies, in radians per position for each pair of a head's channels.
#pragma once

#include <optional>
#include <vector>

#include "common/model/spec.h"

namespace dllama {

std::vector<float> rope_frequencies(size_t head_size, double theta);

struct RopeSettings {
  /// Linear slows all frequencies by the factor. The other two slow those that turn few times over the original
  /// context, leave those that turn many times, and blend in between.
  enum class Scaling : uint8_t { None, Linear, Llama3, Yarn };

  double theta = 10000;
  Scaling scaling = Scaling::None;
  double factor = 1;
  double original_context = 0;
  /// The turns at either end of the blend.
  double few_turns = 1;
  double many_turns = 32;
  /// YaRN's, if not its usual one.
  std::optional<double> magnitude;
  /// If there are any, one for each frequency.
  std::vector<float> divisors;
  /// If given, layers with a window use this and no scaling.
  std::optional<double> windowed_theta;

  [[nodiscard]] double usual_magnitude() const;
  /// The spec's head size must be set.
  void apply_to(ModelSpec& spec) const;
};

}  // namespace dllama
