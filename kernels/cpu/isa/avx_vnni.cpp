#include "kernels/cpu/isa/vnni_dot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

struct AvxVnni : IsaDefaults {
  static constexpr size_t kTileRows = 5;
  static constexpr ByteDot kByteDot = ByteDot::Unsigned;

  template <CodeRange Codes>
  using Dot = VnniDot;
};

}  // namespace

extern constinit const KernelSet kAvxVnniKernels = make_kernel_set<AvxVnni>("avx-vnni");

}  // namespace dllama
