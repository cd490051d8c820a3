// Dot products for instruction sets that multiply bytes into 16-bit sums of two.
#pragma once

#include "kernels/cpu/block_formats.h"

namespace dllama {
namespace {

/// `Pairs::multiply<Codes>` gives the 16-bit sums of two products, and `Pairs::widen` adds neighbours into 32 bits.
template <class Pairs, CodeRange Codes>
struct PairedDot {
  static constexpr bool kNarrow = Codes == CodeRange::Narrow;
  using Sum = std::conditional_t<kNarrow, Shorts, Ints>;

  static Sum start(int32_t /*bias*/) { return Sum{}; }

  template <size_t Quad, bool First>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    const Shorts pairs = Pairs::template multiply<Codes>(codes, broadcast(load_as<int32_t>(activations + 4 * Quad)));
    if constexpr (kNarrow) {
      sum += pairs;
    } else {
      sum += Pairs::widen(pairs);
    }
#if defined(__x86_64__)
    // Stops the compiler from regrouping the sums, which keeps every product alive and spills them all.
    asm("" : "+x"(sum));
#endif
    return sum;
  }

  static Ints finish(Sum sum, int32_t bias) {
    Ints dots = broadcast(bias);
    if constexpr (kNarrow) {
      dots += Pairs::widen(sum);
    } else {
      dots += sum;
    }
#if defined(__x86_64__)
    // Finishes all of a tile's sums before any is scaled, so that those long chains run side by side.
    asm volatile("" : "+x"(dots));
#endif
    return dots;
  }
};

}  // namespace
}  // namespace dllama
