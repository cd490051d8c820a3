#pragma once

#include <cstring>

#include "kernels/stored_rows.h"
#include "tests/support/numbers.h"

namespace dllama {

/// Where a unit's scale lies. Its minimum follows.
inline size_t scale_offset(WeightType type) {
  return type == WeightType::Q2K ? 80 : type == WeightType::Q3K ? 108 : type == WeightType::Q6K ? 208 : 0;
}

/// `count` stored weights of about that deviation. Types that cannot be encoded get random codes and factors.
inline std::vector<std::byte> random_weights(WeightType type, size_t count, unsigned seed, float deviation = 1) {
  std::vector<std::byte> bytes(row_bytes(type, count));
  if (static_cast<size_t>(type) < kEncodableTypes) {
    encode_row(type, normal_values(count, seed, deviation), bytes.data());
    return bytes;
  }
  std::mt19937 random(seed);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  const Coding coding = info(type).coding;
  const float middle = (static_cast<float>(coding.half_range()) - 0.5F) * (coding.factor_bytes > 0 ? 1.0F : -1.0F);
  const auto set_scales = [&](float typical) {
    for (size_t at = scale_offset(type); at < bytes.size(); at += info(type).unit_bytes) {
      const float scale = typical * std::uniform_real_distribution(0.5F, 1.5F)(random);
      const std::array halves{to_half(scale), to_half(scale * middle)};
      std::memcpy(&bytes[at], halves.data(), coding.has_minimum ? 4 : 2);
    }
  };
  set_scales(1);
  std::vector<float> values(count);
  decode_row(type, bytes.data(), values);
  double squares = 0;
  for (const double value : values) squares += value * value;
  set_scales(deviation / static_cast<float>(std::sqrt(squares / static_cast<double>(count))));
  return bytes;
}

}  // namespace dllama
