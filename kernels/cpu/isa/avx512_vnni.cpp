#include "kernels/cpu/isa/vnni_dot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

struct Avx512Vnni : IsaDefaults {
  static constexpr size_t kTileRows = 6;
  static constexpr ByteDot kByteDot = ByteDot::Unsigned;

  template <CodeRange Codes>
  using Dot = VnniDot;
};

}  // namespace

extern constinit const KernelSet kAvx512VnniKernels = make_kernel_set<Avx512Vnni>("avx512-vnni");

}  // namespace dllama
