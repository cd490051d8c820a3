// Dot products through VPDPBUSD, at either vector width.
#pragma once

#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

struct VnniDot {
  using Sum = Ints;

  static Sum start(int32_t bias) { return broadcast(bias); }
  static Ints finish(Sum sum, int32_t /*bias*/) { return sum; }

  template <size_t Quad>
  static Bytes quad(const int8_t* activations) {
    return reinterpret_cast<Bytes>(broadcast(load_as<int32_t>(activations + 4 * Quad)));
  }

  /// In assembly because GCC copies the accumulator around each use of the intrinsic. Being volatile keeps these in
  /// the order written, which is the one that fits the registers.
  static Sum multiply_add(Sum sum, Bytes unsigned_bytes, Bytes signed_bytes) {
#if defined(__AVX512VNNI__)
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
#endif
    return sum;
  }

  template <size_t Quad, size_t Step>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    return multiply_add(sum, codes, quad<Quad>(activations));
  }
};

}  // namespace
}  // namespace dllama
