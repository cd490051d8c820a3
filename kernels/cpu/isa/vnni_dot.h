// Dot products through VPDPBUSD, at either vector width.
#pragma once

#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

struct VnniDot {
  using Sum = Ints;

  static Sum start(int32_t bias) { return broadcast(bias); }
  static Ints finish(Sum sum, int32_t /*bias*/) { return sum; }

  /// In assembly because GCC copies the accumulator around each use of the intrinsic.
  template <size_t Quad>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    const Ints quad = broadcast(load_as<int32_t>(activations + 4 * Quad));
#if defined(__AVX512VNNI__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(quad));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(quad));
#endif
    return sum;
  }
};

}  // namespace
}  // namespace dllama
