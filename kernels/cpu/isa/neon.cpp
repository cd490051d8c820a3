// Kernels for Arm cores without a dot-product instruction, such as the Raspberry Pi 4's.
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

template <size_t Quad>
int8x16_t repeated_quad(const int8_t* activations) {
  return reinterpret_cast<int8x16_t>(broadcast(load_as<int32_t>(activations + 4 * Quad)));
}

/// Keeps every product in a 16-bit lane of its own until the block ends.
struct NarrowDot {
  struct Sum {
    int16x8_t low;
    int16x8_t high;
  };

  static Sum start(int32_t /*bias*/) { return {vdupq_n_s16(0), vdupq_n_s16(0)}; }

  template <size_t Quad, size_t Step>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    const auto a = reinterpret_cast<int8x16_t>(codes);
    const int8x16_t b = repeated_quad<Quad>(activations);
    if constexpr (Step == 0) return {vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)};
    return {vmlal_s8(sum.low, vget_low_s8(a), vget_low_s8(b)), vmlal_high_s8(sum.high, a, b)};
  }

  static Ints finish(Sum sum, int32_t bias) { return vpadalq_s16(vdupq_n_s32(bias), vpaddq_s16(sum.low, sum.high)); }
};

struct WideDot {
  using Sum = int32x4_t;

  static Sum start(int32_t bias) { return vdupq_n_s32(bias); }
  static Ints finish(Sum sum, int32_t /*bias*/) { return sum; }

  template <size_t Quad, size_t Step>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    const auto a = reinterpret_cast<int8x16_t>(codes);
    const int8x16_t b = repeated_quad<Quad>(activations);
    return vpadalq_s16(sum, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
  }
};

struct Neon : IsaDefaults {
  static constexpr size_t kTileRows = 4;
  static constexpr ByteDot kByteDot = ByteDot::None;

  template <CodeRange Codes>
  using Dot = std::conditional_t<Codes == CodeRange::Narrow, NarrowDot, WideDot>;
};

}  // namespace

extern constinit const KernelSet kNeonKernels = make_kernel_set<Neon>("neon");

}  // namespace dllama
