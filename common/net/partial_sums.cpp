#include "common/net/partial_sums.h"

#include <algorithm>

namespace dllama {

size_t PartialSumCodec::usual_bytes(ExchangeType type, size_t count) {
  return row_bytes(type == ExchangeType::Q80 ? WeightType::Q80 : WeightType::F32, count);
}

std::span<const std::byte> PartialSumCodec::encode(std::span<const float> values, std::byte* message) const {
  const size_t size = usual_bytes(type_, values.size());
  if (type_ == ExchangeType::F32) {
    std::ranges::copy(values, reinterpret_cast<float*>(message));
    return {message, size};
  }
  const size_t outliers = kernels_.encode_q80(values.data(), values.size(), reinterpret_cast<BlockQ80*>(message),
                                              reinterpret_cast<Outlier*>(message + size));
  return {message, size + outliers * sizeof(Outlier)};
}

bool PartialSumCodec::add(std::span<const std::byte> message, std::span<float> sums) const {
  const size_t size = usual_bytes(type_, sums.size());
  if (message.size() < size || (message.size() - size) % sizeof(Outlier) != 0) return false;
  if (type_ == ExchangeType::F32) {
    kernels_.blend(sums.data(), 1.0F, reinterpret_cast<const float*>(message.data()), 1.0F, sums.size());
  } else {
    kernels_.add_q80(reinterpret_cast<const BlockQ80*>(message.data()), sums.size(), sums.data());
  }
  for (size_t offset = size; offset < message.size(); offset += sizeof(Outlier)) {
    const Outlier outlier = *reinterpret_cast<const Outlier*>(&message[offset]);
    if (outlier.index >= sums.size()) return false;
    sums[outlier.index] += outlier.value;
  }
  return true;
}

}  // namespace dllama
