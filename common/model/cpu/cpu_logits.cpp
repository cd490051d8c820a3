#include "common/model/cpu/cpu_logits.h"

#include <algorithm>

namespace dllama {

void CpuLogits::edit_and_find_maxima(size_t index, const LogitEdits& edits, std::span<float> maxima) {
  float* logits = row(index);
  for (const LogitBias& bias : edits.biases) logits[bias.token] += bias.value;
  for (size_t block = 0; block < edits.allowed.size(); ++block) {
    for (uint32_t barred = ~edits.allowed[block]; barred != 0; barred &= barred - 1) {
      logits[block * kBlock + std::countr_zero(barred)] = kNoLogit;
    }
  }
  std::fill(logits + edits.count, logits + maxima.size() * kBlock, kNoLogit);
  kernels_.block_maxima(logits, maxima.size() * kBlock, maxima.data());
}

void CpuLogits::find_masses(size_t index, float maximum, float factor, float floor, std::span<float> masses) {
  kernels_.block_masses(row(index), masses.size() * kBlock, maximum, factor, floor, masses.data());
}

void CpuLogits::fetch(size_t index, std::span<const uint32_t> blocks, float* logits) {
  for (const uint32_t block : blocks) logits = std::copy_n(row(index) + block * kBlock, kBlock, logits);
}

}  // namespace dllama
