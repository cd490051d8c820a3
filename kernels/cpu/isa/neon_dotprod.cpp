#include "kernels/cpu/isa/sdot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

struct NeonDotprod : IsaDefaults {
  static constexpr size_t kTileRows = 4;
  static constexpr bool kUnsignedBytes = false;

  template <CodeRange Codes>
  using Dot = SignedDot;
};

}  // namespace

extern constinit const KernelSet kNeonDotprodKernels = make_kernel_set<NeonDotprod>("neon-dotprod");

}  // namespace dllama
