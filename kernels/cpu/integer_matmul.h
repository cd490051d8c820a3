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
#include "kernels/cpu/tile_sums.h"

namespace dllama {
namespace {

constexpr size_t kPanelVectors = kPanelRows / kLanes;

/// Where a dot product starts, so that it ends as `block.start` plus the product of the weights less their offset.
template <class Format>
DLLAMA_INLINE inline int32_t bias_of(const ActivationBlock& block) {
  if constexpr (Format::kOffset == 8) return block.nibble_start;
  return block.start + (block.nibble_start - block.start) * (Format::kOffset / 8);
}

/// One block of a tile: Vectors * kLanes weight rows from `row` on, and Rows activation rows `stride` apart.
struct TileBlock {
  const std::byte* weights;
  size_t row;
  const ActivationBlock* activations;
  size_t stride;
};

/// What an instruction set gets unless it hides it with its own.
struct IsaDefaults {
  static constexpr size_t kTileVectors = 2;
  static constexpr float kLargestActivation = 127;
  /// Weights are prefetched to the second-level cache.
  static constexpr int kPrefetchLocality = 2;
  /// From this many rows on, unpacking a panel first pays.
  static constexpr size_t kFewestRowsToUnpack = 20;

  template <class Format>
  using Staged = Unpacked<Format>;

  /// What the starting number of a block with these activations has on top of kRounder, lane by lane.
  static Floats start_terms(const Floats* /*activations*/) { return from_raw(RawFloats{}); }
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

/// The dot products times the activations' scale.
DLLAMA_INLINE inline Floats scaled_dots(Ints dots, const ActivationBlock& block) {
  const Floats started = from_raw(reinterpret_cast<RawFloats>(dots));
#if defined(__FMA__) || defined(__aarch64__)
  return multiply_add(started, Floats(block.scale), Floats(block.scaled_start));
#else
  return (started - kRounder) * block.scale;
#endif
}

/// Weights to pull towards the core while a tile runs: `step` bytes for each block, from `next` on.
struct Lookahead {
  const std::byte* next;
  size_t step;
};

template <class Isa, class Format, size_t Vectors, size_t Rows>
DLLAMA_INLINE inline void integer_tile(TileBlock at, size_t blocks, Lookahead ahead, TileOutput output) {
  Floats sums[Rows][Vectors];
  start_sums(sums, output);
  for (const ActivationBlock* end = at.activations + blocks; at.activations != end; ++at.activations) {
    size_t offset = 0;
    do {
      __builtin_prefetch(ahead.next + offset, 0, Isa::kPrefetchLocality);
    } while ((offset += kCacheLine) < ahead.step);
    ahead.next += ahead.step;

    // Hiding these from the optimiser keeps it from giving each of the block's words a spilled offset of its own.
    asm("" : "+r"(at.weights), "+r"(at.row));
    Ints dots[Rows][Vectors];
    Isa::template dot_block<typename Isa::template Dot<Format::kNarrow>, Format>(at, dots);
    Floats scales[Vectors];
    unroll<Vectors>([&](auto v) DLLAMA_INLINE { scales[v] = Format::scales(at.weights, at.row + v * kLanes); });
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      const ActivationBlock& block = at.activations[r * at.stride];
      unroll<Vectors>([&](auto v) DLLAMA_INLINE {
        sums[r][v] = multiply_add(scaled_dots(dots[r][v], block), scales[v], sums[r][v]);
      });
    });
    at.weights += Format::kBytes;
  }
  store_sums(sums, output);
}

/// Runs every row of the batch against `blocks` blocks of one panel. Between them the tiles prefetch the `next_bytes`
/// bytes at `next`, so that memory is read at an even pace.
template <class Isa, class Format>
__attribute__((flatten)) void multiply_panel(const TileBlock& at, size_t blocks, size_t rows, const std::byte* next,
                                             size_t next_bytes, const TileOutput& output) {
  const size_t passes = rows == 1 ? 1 : ceil_div(rows, Isa::kTileRows) * kPanelVectors / Isa::kTileVectors;
  Lookahead ahead{next, ceil_div(next_bytes, passes * blocks)};
  for_each_tile<Isa::kTileRows>(rows, [&](size_t first, auto count) {
    constexpr size_t kVectors = count == 1 ? kPanelVectors : Isa::kTileVectors;
    for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes, ahead.next += ahead.step * blocks) {
      integer_tile<Isa, Format, kVectors, count>({at.weights, row, at.activations + first * at.stride, at.stride},
                                                 blocks, ahead, output.at(first, row));
    }
  });
}

template <class Isa, class Format>
__attribute__((noinline)) void multiply_unpacked_panel(const Product& product, const std::byte* panel, float* output) {
  using Staged = typename Isa::template Staged<Format>;
  constexpr size_t kMostBlocks = 24;  // as many as stay in the first-level cache
  alignas(kCacheLine) std::byte staged[kMostBlocks * Staged::kBytes];
  const size_t blocks = product.columns / kBlock;
  const size_t step = ceil_div(blocks, ceil_div(blocks, kMostBlocks));
  for (size_t first = 0; first < blocks; first += step) {
    const size_t count = first + step < blocks ? step : blocks - first;
    for (size_t block = 0; block < count; ++block, panel += Format::kBytes) {
      for (size_t row = 0; row < kPanelRows; row += kLanes) Staged::unpack(panel, row, staged + block * Staged::kBytes);
    }
    multiply_panel<Isa, Staged>({staged, 0, product.blocks + first, product.input_stride / kBlock}, count, product.rows,
                                panel, step * Format::kBytes,
                                {output, product.output_stride, product.accumulate || first > 0,
                                 first + count == blocks ? product.factors : nullptr});
  }
}

template <class Isa, class Format>
void multiply_integers(const Product& product) {
  constexpr size_t kStreamLookahead = 4096;
  const size_t blocks = product.columns / kBlock;
  const size_t bytes = blocks * Format::kBytes;
  const bool one_pass = product.rows == 1 || (product.rows <= Isa::kTileRows && Isa::kTileVectors == kPanelVectors);
  for (size_t index = 0; index < product.panel_count; ++index) {
    const std::byte* panel = product.panels + index * bytes;
    float* output = product.output + index * kPanelRows;
    if constexpr (Format::kNarrow) {
      if (product.rows >= Isa::kFewestRowsToUnpack) {
        multiply_unpacked_panel<Isa, Format>(product, panel, output);
        continue;
      }
    }
    multiply_panel<Isa, Format>({panel, 0, product.blocks, product.input_stride / kBlock}, blocks, product.rows,
                                panel + (one_pass ? kStreamLookahead : bytes), bytes,
                                {output, product.output_stride, product.accumulate, product.factors});
  }
}

}  // namespace
}  // namespace dllama
