// Dot products for instruction sets that multiply bytes into 16-bit sums of two.
#pragma once

#include "kernels/cpu/block_formats.h"

namespace dllama {
namespace {

/// `Pairs::multiply<Codes>` gives the 16-bit sums of two products, and `Pairs::widen` adds neighbours into 32 bits.
template <class Pairs, CodeRange Codes>
struct PairedDot {
  /// The most quads whose products with activations of up to 127 add up within 16 bits.
  static constexpr size_t kRun = Codes == CodeRange::FiveBits ? 4 : Codes == CodeRange::SixBits ? 2 : 1;
  static constexpr bool kNarrow = Codes == CodeRange::Narrow;

  struct Sum {
    Shorts run;
    Ints earlier_runs;
  };

  static Sum start(int32_t /*bias*/) { return {Shorts{}, Ints{}}; }

  template <size_t Quad, size_t Step>
  static Sum add(Sum sum, Bytes codes, const int8_t* activations) {
    const Shorts pairs = Pairs::template multiply<Codes>(codes, broadcast(load_as<int32_t>(activations + 4 * Quad)));
    if constexpr (kNarrow || (Step + 1) % kRun != 0) return {ungrouped(sum.run + pairs), sum.earlier_runs};
    return {Shorts{}, ungrouped(sum.earlier_runs + Pairs::widen(sum.run + pairs))};
  }

  static Ints finish(Sum sum, int32_t bias) {
    Ints dots = (kNarrow ? Pairs::widen(sum.run) : sum.earlier_runs) + bias;
#if defined(__x86_64__)
    // Finishes all of a tile's sums before any is scaled, so that those long chains run side by side.
    asm volatile("" : "+x"(dots));
#endif
    return dots;
  }

 private:
  /// Stops the compiler from regrouping the sums, which keeps every product alive and spills them all.
  template <class Vector>
  static Vector ungrouped(Vector sum) {
#if defined(__x86_64__)
    asm("" : "+x"(sum));
#endif
    return sum;
  }
};

}  // namespace
}  // namespace dllama
