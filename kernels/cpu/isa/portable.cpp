// Kernels for any CPU, in the compiler's generic vectors.
#include "kernels/cpu/isa/paired_dot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

struct Portable : IsaDefaults {
  static constexpr size_t kTileRows = 3;
  static constexpr ByteDot kByteDot = ByteDot::None;

  template <CodeRange Codes>
  using Dot = PairedDot<Portable, Codes>;

  template <CodeRange Codes>
  static Shorts multiply(Bytes codes, Ints quad) {
    const auto a = reinterpret_cast<Shorts>(codes);
    const auto b = reinterpret_cast<Shorts>(quad);
    return (a << 8 >> 8) * (b << 8 >> 8) + (a >> 8) * (b >> 8);
  }

  static Ints widen(Shorts pairs) {
    const auto lanes = reinterpret_cast<Ints>(pairs);
    return (lanes << 16 >> 16) + (lanes >> 16);
  }
};

}  // namespace

extern constinit const KernelSet kPortableKernels = make_kernel_set<Portable>("portable");

}  // namespace dllama
