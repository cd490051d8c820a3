// Dot products through Arm's SDOT, which picks its quad of activations by lane.
#pragma once

#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

struct SignedDot {
  using Sum = int32x4_t;

  static Sum start(int32_t bias) { return vdupq_n_s32(bias); }
  static Ints finish(Sum sum, int32_t /*bias*/) { return sum; }

  template <size_t Quad, bool First>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    return vdotq_laneq_s32(sum, reinterpret_cast<int8x16_t>(codes), vld1q_s8(activations + Quad / 4 * 16), Quad % 4);
  }
};

}  // namespace
}  // namespace dllama
