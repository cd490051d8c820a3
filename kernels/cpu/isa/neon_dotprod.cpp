#include "kernels/cpu/isa/sdot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

struct NeonDotprod : IsaDefaults {
  static constexpr size_t kTileRows = 4;
  static constexpr ByteDot kByteDot = ByteDot::Signed;

  template <CodeRange Codes>
  using Dot = SignedDot;
};

}  // namespace

extern constinit const KernelSet kNeonDotprodKernels = make_kernel_set<NeonDotprod>("neon-dotprod");

}  // namespace dllama
