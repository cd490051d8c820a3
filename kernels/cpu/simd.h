// Vector types of the width that the including file is compiled for.
//
// This header and those built on it belong to the files in isa/ alone. All of it has internal linkage, so that the
// linker cannot hand one instruction set's code to another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "kernels/weight_type.h"

/// For the pieces of a register tile, whose accumulators stay in registers only if all of it is one function.
#define DLLAMA_INLINE __attribute__((always_inline))

namespace dllama {
namespace {

using Floats = xsimd::batch<float>;
constexpr size_t kLanes = Floats::size;
constexpr size_t kCacheLine = 64;

/// Around this float the unit is 1: adding it rounds a number, and leaves that in the low bits.
constexpr float kRounder = 0x1.8p23F;
constexpr int32_t kRounderBits = 0x4B400000;

using RawFloats = float __attribute__((vector_size(kLanes * 4)));
using Ints = int32_t __attribute__((vector_size(kLanes * 4)));
using Words = uint32_t __attribute__((vector_size(kLanes * 4)));
using Table = uint8_t __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(kLanes * 4)));
using Bytes = uint8_t __attribute__((vector_size(kLanes * 4)));
using BytePerLane = int8_t __attribute__((vector_size(kLanes)));
using ShortPerLane = uint16_t __attribute__((vector_size(kLanes * 2)));

template <class T>
DLLAMA_INLINE inline T load_as(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

/// Calls `body` with 0 to Count - 1 as compile-time constants.
template <size_t Count, class Body>
DLLAMA_INLINE inline void unroll(Body body) {
  [&]<size_t... I>(std::index_sequence<I...>)
      DLLAMA_INLINE { (body(std::integral_constant<size_t, I>{}), ...); }(std::make_index_sequence<Count>{});
}

/// Cuts `count` rows into the fewest tiles of at most Most, as even as can be. Calls body(first, constant size).
template <size_t Most, class Body>
DLLAMA_INLINE inline void for_each_tile(size_t count, Body body) {
  size_t first = 0;
  for (size_t tiles = ceil_div(count, Most); tiles > 0; --tiles) {
    const size_t size = count - first > (Most - 1) * tiles ? Most : ceil_div(count - first, tiles);
    unroll<Most>([&](auto index) DLLAMA_INLINE {
      if (size == index + 1) body(first, std::integral_constant<size_t, index + 1>{});
    });
    first += size;
  }
}

inline RawFloats raw(Floats values) { return static_cast<Floats::register_type>(values); }
inline Floats from_raw(RawFloats values) { return {static_cast<Floats::register_type>(values)}; }
inline Floats to_floats(Ints values) { return from_raw(__builtin_convertvector(values, RawFloats)); }
inline Ints broadcast(int32_t value) { return Ints{} + value; }

/// a * b + c, fused wherever the CPU can.
inline Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);  // xsimd 8 does not fuse at this width
#else
  return xsimd::fma(a, b, c);
#endif
}

inline Floats load(const float* source) { return Floats::load_unaligned(source); }

inline Floats load(const BrainHalf* source) {
  return from_raw(reinterpret_cast<RawFloats>(__builtin_convertvector(load_as<ShortPerLane>(source), Ints) << 16));
}

inline Floats load(const Half* source) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xFFFF, load_as<__m256i>(source));
#elif defined(__F16C__)
  return _mm256_cvtph_ps(load_as<__m128i>(source));
#elif defined(__aarch64__)
  return vcvt_f32_f16(load_as<float16x4_t>(source));
#else
  const Ints bits = __builtin_convertvector(load_as<ShortPerLane>(source), Ints);
  const Ints special = ((bits & 0x7C00) == 0x7C00) & 0x7F800000;
  return from_raw(reinterpret_cast<RawFloats>((bits & 0x7FFF) << 13 | special | (bits & 0x8000) << 16) * 0x1p112F);
#endif
}

inline void store(Floats values, Half* target) {
#if defined(__AVX512F__)
  const __m256i halves = _mm512_maskz_cvtps_ph(0xFFFF, values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__F16C__)
  const __m128i halves = _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
  const float16x4_t halves = vcvt_f16_f32(values);
#else
  Half halves[kLanes];
  for (size_t lane = 0; lane < kLanes; ++lane) halves[lane] = to_half(raw(values)[lane]);
#endif
  std::memcpy(target, &halves, sizeof halves);
}

inline Ints load_widened(const int8_t* source) {
#if defined(__AVX512F__)
  return reinterpret_cast<Ints>(_mm512_maskz_cvtepi8_epi32(0xFFFF, load_as<__m128i>(source)));
#elif defined(__AVX2__)
  return reinterpret_cast<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(source)));
#elif defined(__aarch64__)
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(load_as<int32_t>(source))))));
#else
  return __builtin_convertvector(load_as<BytePerLane>(source), Ints);
#endif
}

inline Floats load(const int8_t* source) { return to_floats(load_widened(source)); }

/// The indices must be below 16.
inline Bytes look_up(Table table, Bytes indices) {
#if defined(__AVX512F__)
  const __m512i tables = _mm512_maskz_broadcast_i32x4(0xFFFF, reinterpret_cast<__m128i>(table));
  return reinterpret_cast<Bytes>(_mm512_shuffle_epi8(tables, reinterpret_cast<__m512i>(indices)));
#elif defined(__AVX2__)
  const __m256i tables = _mm256_broadcastsi128_si256(reinterpret_cast<__m128i>(table));
  return reinterpret_cast<Bytes>(_mm256_shuffle_epi8(tables, reinterpret_cast<__m256i>(indices)));
#elif defined(__aarch64__)
  return vqtbl1q_u8(table, indices);
#else
  Bytes values{};
  for (size_t i = 0; i < sizeof(Bytes); ++i) values[i] = table[indices[i]];
  return values;
#endif
}

/// The values must be whole numbers that fit.
inline void store(Floats values, int8_t* target) {
  const Ints whole = __builtin_convertvector(raw(values), Ints);
  const auto bytes = __builtin_convertvector(__builtin_convertvector(whole, ShortPerLane), BytePerLane);
  std::memcpy(target, &bytes, sizeof bytes);
}

/// Combines all lanes in a fixed order.
template <size_t Distance = kLanes / 2, class Combine>
DLLAMA_INLINE inline float fold(Floats values, Combine combine) {
  if constexpr (Distance == 0) {
    return raw(values)[0];
  } else {
    const RawFloats lanes = raw(values);
    const RawFloats partners = [&]<size_t... I>(std::index_sequence<I...>) DLLAMA_INLINE {
      return __builtin_shufflevector(lanes, lanes, (I ^ Distance)...);
    }(std::make_index_sequence<kLanes>{});
    return fold<Distance / 2>(combine(values, from_raw(partners)), combine);
  }
}

/// exp(x) to two parts in ten million for x <= 0, and zero below -60, which keeps slow subnormals out of later sums.
/// Knowing the sign saves half the instructions of a general exp.
inline Floats exp_of_nonpositive(Floats x) {
  const Floats shifted = multiply_add(x, Floats(1.44269504F), Floats(kRounder));
  const Floats power = shifted - kRounder;
  const Floats rest = multiply_add(power, Floats(2.12194440e-4F), multiply_add(power, Floats(-0.693359375F), x));
  Floats series(0x1.0e4020p-7F);
  for (const float term : {0x1.573e2ep-5F, 0x1.555e66p-3F, 0x1.fffdb6p-2F, 0x1.ffffecp-1F, 1.0F}) {
    series = multiply_add(series, rest, Floats(term));
  }
  const Ints bits = reinterpret_cast<Ints>(raw(series)) + (reinterpret_cast<Ints>(raw(shifted)) << 23);
  return xsimd::select(x < Floats(-60.0F), Floats(0.0F), from_raw(reinterpret_cast<RawFloats>(bits)));
}

/// Lane i of the result combines all lanes of `vectors[i]`, for far less than folding each by itself. Overwrites them.
template <size_t Count = kLanes, class Combine>
DLLAMA_INLINE inline Floats fold_each(Floats (&vectors)[kLanes], Combine combine) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    [&]<size_t... I>(std::index_sequence<I...>) DLLAMA_INLINE {
      for (size_t i = 0; i < Count / 2; ++i) {
        const RawFloats a = raw(vectors[2 * i]);
        const RawFloats b = raw(vectors[2 * i + 1]);
        vectors[i] = combine(from_raw(__builtin_shufflevector(a, b, (2 * I)...)),
                             from_raw(__builtin_shufflevector(a, b, (2 * I + 1)...)));
      }
    }(std::make_index_sequence<kLanes>{});
    return fold_each<Count / 2>(vectors, combine);
  }
}

constexpr auto kSum = [](Floats a, Floats b) { return a + b; };
constexpr auto kMaximum = [](Floats a, Floats b) { return xsimd::max(a, b); };

inline float sum_of(Floats values) { return fold(values, kSum); }
inline float max_of(Floats values) { return fold(values, kMaximum); }

}  // namespace
}  // namespace dllama
