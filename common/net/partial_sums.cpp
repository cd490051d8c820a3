#include "common/net/partial_sums.h"

#include <algorithm>

namespace dllama {

size_t PartialSumCodec::usual_bytes(ExchangeType type, size_t count) {
  return row_bytes(type == ExchangeType::Q80 ? WeightType::Q80 : WeightType::F32, count);
}

std::span<const std::byte> PartialSumCodec::encode(std::span<const float> values, std::byte* message) const {
  if (type_ == ExchangeType::F32) {
    std::copy(values.begin(), values.end(), reinterpret_cast<float*>(message));
  } else {
    kernels_.encode_q80(values.data(), values.size(), reinterpret_cast<BlockQ80*>(message));
  }
  return {message, usual_bytes(type_, values.size())};
}

bool PartialSumCodec::add(std::span<const std::byte> message, std::span<float> sums) const {
  if (message.size() != usual_bytes(type_, sums.size())) return false;
  if (type_ == ExchangeType::F32) {
    kernels_.blend(sums.data(), 1.0F, reinterpret_cast<const float*>(message.data()), 1.0F, sums.size());
  } else {
    kernels_.add_q80(reinterpret_cast<const BlockQ80*>(message.data()), sums.size(), sums.data());
  }
  return true;
}

}  // namespace dllama
