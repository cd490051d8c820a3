// Kernels for Arm's SMMLA, which multiplies two activation rows by two weight rows over eight columns.
#include "kernels/cpu/isa/sdot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

/// Half 0 is the low 64 bits of both, half 1 the high ones.
template <size_t Half, class Vector>
Vector zip_halves(Vector first, Vector second) {
  const auto a = reinterpret_cast<int64x2_t>(first);
  const auto b = reinterpret_cast<int64x2_t>(second);
  return reinterpret_cast<Vector>(Half == 0 ? vzip1q_s64(a, b) : vzip2q_s64(a, b));
}

struct NeonI8mm : IsaDefaults {
  static constexpr size_t kTileRows = 4;
  static constexpr ByteDot kByteDot = ByteDot::Signed;

  template <CodeRange Codes>
  using Dot = SignedDot;

  template <class Dot, class Format, size_t Group, size_t Vectors, size_t Rows>
  DLLAMA_INLINE static void dot_group(const TileBlock& at, Ints (&dots)[Rows][Vectors]) {
    if constexpr (Rows % 2 != 0) {
      IsaDefaults::dot_group<Dot, Format, Group>(at, dots);
    } else {
      dot_row_pairs<Format, Group>(at, dots);
    }
  }

  template <class Format, size_t Group, size_t Vectors, size_t Rows>
  DLLAMA_INLINE static void dot_row_pairs(const TileBlock& at, Ints (&dots)[Rows][Vectors]) {
    const auto block = [&](size_t row)
                           DLLAMA_INLINE -> const ActivationBlock& { return at.activations[row * at.stride]; };
    // sums[r][v] holds both rows of r's pair against the low (even r) or high (odd r) two weight rows of vector v.
    int32x4_t sums[Rows][Vectors];
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      const int32x4_t biases = vcombine_s32(vdup_n_s32(bias_of<Format::kForm, Group>(block(r & ~1U))),
                                            vdup_n_s32(bias_of<Format::kForm, Group>(block(r | 1U))));
      unroll<Vectors>([&](auto v) DLLAMA_INLINE { sums[r][v] = biases; });
    });
    unroll<kQuads / 2 / Format::kForm.groups>([&](auto step) DLLAMA_INLINE {
      constexpr size_t kOctet = Format::kForm.groups == 2 ? 2 * Group + step : step / 2 + step % 2 * 2;
      unroll<Vectors>([&](auto v) DLLAMA_INLINE {
        const size_t row = at.row + v * kLanes;
        const auto first = reinterpret_cast<int32x4_t>(Format::template codes<2 * kOctet>(at.weights.block, row));
        const auto second = reinterpret_cast<int32x4_t>(Format::template codes<2 * kOctet + 1>(at.weights.block, row));
        unroll<Rows>([&](auto r) DLLAMA_INLINE {
          const int8x16_t activations = zip_halves<kOctet % 2>(vld1q_s8(block(r & ~1U).values + kOctet / 2 * 16),
                                                               vld1q_s8(block(r | 1U).values + kOctet / 2 * 16));
          const int32x4_t weights = r % 2 == 0 ? vzip1q_s32(first, second) : vzip2q_s32(first, second);
          sums[r][v] = vmmlaq_s32(sums[r][v], activations, reinterpret_cast<int8x16_t>(weights));
        });
      });
    });
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      unroll<Vectors>([&](auto v) DLLAMA_INLINE { dots[r][v] = zip_halves<r % 2>(sums[r & ~1U][v], sums[r | 1U][v]); });
    });
  }
};

}  // namespace

extern constinit const KernelSet kNeonI8mmKernels = make_kernel_set<NeonI8mm>("neon-i8mm");

}  // namespace dllama
