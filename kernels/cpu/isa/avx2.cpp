#include "kernels/cpu/isa/paired_dot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

struct Avx2 : IsaDefaults {
  static constexpr size_t kTileRows = 4;
  static constexpr ByteDot kByteDot = ByteDot::None;

  template <CodeRange Codes>
  using Dot = PairedDot<Avx2, Codes>;

  template <CodeRange Codes>
  static Shorts multiply(Bytes codes, Ints quad) {
    const auto a = reinterpret_cast<__m256i>(codes);
    const auto b = reinterpret_cast<__m256i>(quad);
    // Full bytes would saturate as unsigned codes, so their signs move to the activations.
    return reinterpret_cast<Shorts>(Codes != CodeRange::Full
                                        ? _mm256_maddubs_epi16(a, b)
                                        : _mm256_maddubs_epi16(_mm256_abs_epi8(a), _mm256_sign_epi8(b, a)));
  }

  static Ints widen(Shorts pairs) {
    return reinterpret_cast<Ints>(_mm256_madd_epi16(reinterpret_cast<__m256i>(pairs), _mm256_set1_epi16(1)));
  }
};

}  // namespace

extern constinit const KernelSet kAvx2Kernels = make_kernel_set<Avx2>("avx2");

}  // namespace dllama
