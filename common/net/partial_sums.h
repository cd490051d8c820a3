// How partial sums travel. Each block of 32 values is coded by itself, so a message may be cut between any two.
// A Q80 message is its blocks, then the few outliers that were taken out of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/kernel_set.h"

namespace dllama {

enum class ExchangeType : uint8_t { Q80, F32 };

class PartialSumCodec {
 public:
  PartialSumCodec(ExchangeType type, const KernelSet& kernels) : type_(type), kernels_(kernels) {}

  /// What `count` values take as a rule, and at most.
  static size_t usual_bytes(ExchangeType type, size_t count);
  static size_t most_bytes(size_t count) { return count * sizeof(float); }

  /// `message` is aligned for floats and has room for `most_bytes`. Returns the part that was used.
  std::span<const std::byte> encode(std::span<const float> values, std::byte* message) const;

  /// Adds the message's values to `sums`, with the same bits on any hardware. False if it does not hold that many.
  [[nodiscard]] bool add(std::span<const std::byte> message, std::span<float> sums) const;

 private:
  ExchangeType type_;
  const KernelSet& kernels_;
};

}  // namespace dllama
