// The part of CUDA's half-precision header that dllama uses; see emulation.h.
#pragma once

#include "kernels/half.h"

using __half = dllama::Half;

inline __half __ushort_as_half(uint16_t bits) { return static_cast<__half>(bits); }
inline uint16_t __half_as_ushort(__half half) { return static_cast<uint16_t>(half); }
inline float __half2float(__half half) { return dllama::to_float(half); }
inline __half __float2half_rn(float value) { return dllama::to_half(value); }
