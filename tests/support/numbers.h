#pragma once

#include <cmath>
#include <cstddef>
#include <random>
#include <vector>

namespace dllama {

inline std::vector<float> normal_values(size_t count, unsigned seed, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// The norm of the difference over the norm of `expected`.
template <class Actual, class Expected>
double relative_error(const Actual& actual, const Expected& expected) {
  double difference = actual.size() == expected.size() ? 0 : INFINITY;
  double norm = 0;
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    difference += std::pow(double{actual[i]} - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / norm);
}

}  // namespace dllama
