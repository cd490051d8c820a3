// Quantised weights times Q80 activations, written once for every instruction set and block format.
//
// An instruction set supplies its tile shapes and a `Dot<Narrow>` with:
//   Sum                                 the running sums of kLanes weight rows
//   start(bias), finish(sum, bias)      between them add `bias` once; finish gives 32-bit lanes
//   add<Quad>(sum, codes, activations)  adds each lane's four codes times that quad of the activations
// Integer sums are exact and blocks are added in column order, so every tile shape gives the same bits.
#pragma once

#include "kernels/cpu/block_formats.h"
#include "kernels/cpu/kernel_set.h"

namespace dllama {
namespace {

constexpr size_t kPanelVectors = kPanelRows / kLanes;

template <class Format>
DLLAMA_INLINE inline int32_t bias_of(const ActivationBlock& block) {
  return block.nibble_bias * (Format::kOffset / 8);
}

/// One block of a tile: Vectors * kLanes weight rows from `row` on, and Rows activation rows `stride` apart.
struct TileBlock {
  const std::byte* weights;
  size_t row;
  const ActivationBlock* activations;
  size_t stride;
};

/// The usual way to a block's dot products. An instruction set may hide `dot_block` with its own.
struct QuadByQuad {
  template <class Dot, class Format, size_t Vectors, size_t Rows>
  DLLAMA_INLINE static void dot_block(const TileBlock& at, Ints (&dots)[Rows][Vectors]) {
    typename Dot::Sum sums[Rows][Vectors];
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      unroll<Vectors>([&](auto v)
                          DLLAMA_INLINE { sums[r][v] = Dot::start(bias_of<Format>(at.activations[r * at.stride])); });
    });
    unroll<kQuads>([&](auto step) DLLAMA_INLINE {
      constexpr size_t kQuad = step / 2 + step % 2 * 4;  // the two nibbles of a byte in turn
      Bytes codes[Vectors];
      unroll<Vectors>([&](auto v)
                          DLLAMA_INLINE { codes[v] = Format::template codes<kQuad>(at.weights, at.row + v * kLanes); });
      unroll<Rows>([&](auto r) DLLAMA_INLINE {
        unroll<Vectors>([&](auto v) DLLAMA_INLINE {
          sums[r][v] = Dot::template add<kQuad>(sums[r][v], codes[v], at.activations[r * at.stride].values);
        });
      });
    });
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      unroll<Vectors>([&](auto v) DLLAMA_INLINE {
        dots[r][v] = Dot::finish(sums[r][v], bias_of<Format>(at.activations[r * at.stride]));
      });
    });
  }
};

/// Weights to pull towards the core while a tile runs: Lines cache lines at `next`, which moves `step` per block.
struct Lookahead {
  const std::byte* next;
  size_t step;
};

template <class Isa, class Format, size_t Vectors, size_t Rows, size_t Lines>
__attribute__((noinline, flatten)) void integer_tile(TileBlock at, Lookahead ahead, float* output,
                                                     size_t output_stride) {
  Floats sums[Rows][Vectors];
  unroll<Rows>([&](auto r)
                   DLLAMA_INLINE { unroll<Vectors>([&](auto v) DLLAMA_INLINE { sums[r][v] = Floats(0.0F); }); });
  for (const ActivationBlock* end = at.activations + at.stride; at.activations != end; ++at.activations) {
    unroll<Lines>([&](auto line) DLLAMA_INLINE { __builtin_prefetch(ahead.next + line * kCacheLine, 0, 2); });
    Ints dots[Rows][Vectors];
    Isa::template dot_block<typename Isa::template Dot<Format::kNarrow>, Format>(at, dots);
    Floats scales[Vectors];
    unroll<Vectors>([&](auto v) DLLAMA_INLINE { scales[v] = Format::scales(at.weights, at.row + v * kLanes); });
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      const Floats scale(at.activations[r * at.stride].scale);
      unroll<Vectors>(
          [&](auto v) DLLAMA_INLINE { sums[r][v] = xsimd::fma(to_floats(dots[r][v]), scale * scales[v], sums[r][v]); });
    });
    at.weights += Format::kBytes;
    ahead.next += ahead.step;
  }
  unroll<Rows>([&](auto r) DLLAMA_INLINE {
    unroll<Vectors>([&](auto v) DLLAMA_INLINE { sums[r][v].store_unaligned(output + r * output_stride + v * kLanes); });
  });
}

template <class Isa, class Format>
void multiply_integers(const Product& product) {
  const size_t blocks = product.columns / kBlock;
  const size_t bytes = blocks * Format::kBytes;
  constexpr size_t kLines = Format::kBytes / kCacheLine;
  for (size_t panel = 0; panel < product.panel_count; ++panel) {
    const std::byte* weights = product.panels + panel * bytes;
    for_each_tile<Isa::kTileRows>(product.rows, [&](size_t first, auto rows) {
      constexpr size_t kVectors = rows == 1 ? kPanelVectors : Isa::kTileVectors;
      for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
        integer_tile<Isa, Format, kVectors, rows, kLines>(
            {weights, row, product.blocks + first * blocks, blocks}, {weights + 4096, Format::kBytes},
            product.output + first * product.output_stride + panel * kPanelRows + row, product.output_stride);
      }
    });
  }
}

}  // namespace
}  // namespace dllama
