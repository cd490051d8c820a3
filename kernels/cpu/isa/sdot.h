// Dot products through Arm's SDOT, which picks its quad of activations by lane.
#pragma once

#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

struct SignedDot {
  using Sum = int32x4_t;

  static Sum start(int32_t bias) { return vdupq_n_s32(bias); }
  static Ints finish(Sum sum, int32_t /*bias*/) { return sum; }

  /// In assembly because GCC copies accumulators around the intrinsic, and copies take the pipes that multiply.
  template <size_t Quad, size_t Step>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    const int8x16_t quads = vld1q_s8(activations + Quad / 4 * 16);
    asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(codes), "w"(quads), "n"(Quad % 4));
    return sum;
  }
};

}  // namespace
}  // namespace dllama
