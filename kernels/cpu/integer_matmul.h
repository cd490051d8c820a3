// Quantised weights times Q80 activations, written once for every instruction set and block format.
//
// An instruction set supplies its tile shapes, its ByteDot and a `Dot<CodeRange>` with:
//   Sum                                        the running sums of kLanes weight rows
//   start(bias), finish(sum, bias)             between them add `bias` once; finish gives 32-bit lanes
//   add<Quad, Step>(sum, codes, activations)   adds each lane's four codes times that quad of the activations; Step
//                                              counts the calls since start
// Integer sums are exact and blocks are added in column order, so every tile shape gives the same bits.
#pragma once

#include "kernels/cpu/block_formats.h"
#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/tile_sums.h"

namespace dllama {
namespace {

constexpr size_t kPanelVectors = kPanelRows / kLanes;

template <size_t Half>
DLLAMA_INLINE inline int32_t half_sum(const ActivationBlock& block) {
  return Half == 0 ? block.first_half_sum : block.sum - block.first_half_sum;
}

/// Where a dot product starts, to make up for the codes' offset. A whole block's ends on top of its starting number.
template <Form Of, size_t Group>
DLLAMA_INLINE inline int32_t bias_of(const ActivationBlock& block) {
  if constexpr (Of.groups == 2) return -Of.offset * half_sum<Group>(block);
  return block.nibble_start + (8 - Of.offset) * block.sum;
}

/// One block of a tile: Vectors * kLanes weight rows from `row` on, and Rows activation rows `stride` apart.
struct TileBlock {
  BlockCursor weights;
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

  template <Form Of>
  using Staged = Unpacked<Of>;

  /// What the starting number of a block with these activations has on top of kRounder, lane by lane.
  static Floats start_terms(const Floats* /*activations*/) { return from_raw(RawFloats{}); }

  template <class Dot, class Format, size_t Group, size_t Vectors, size_t Rows>
  DLLAMA_INLINE static void dot_group(const TileBlock& at, Ints (&dots)[Rows][Vectors]) {
    static constexpr Form kForm = Format::kForm;  // without `static`, GCC 16.2 crashes on the lambdas below
    const auto bias = [&](size_t row) DLLAMA_INLINE { return bias_of<kForm, Group>(at.activations[row * at.stride]); };
    typename Dot::Sum sums[Rows][Vectors];
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      unroll<Vectors>([&](auto v) DLLAMA_INLINE { sums[r][v] = Dot::start(bias(r)); });
    });
    unroll<kQuads / kForm.groups>([&](auto step) DLLAMA_INLINE {
      // A whole block takes the two nibbles of a byte in turn.
      constexpr size_t kQuad = kForm.groups == 2 ? 4 * Group + step : step / 2 + step % 2 * 4;
      Bytes codes[Vectors];
      unroll<Vectors>([&](auto v) DLLAMA_INLINE {
        codes[v] = Format::template codes<kQuad>(at.weights.block, at.row + v * kLanes);
      });
      unroll<Rows>([&](auto r) DLLAMA_INLINE {
        unroll<Vectors>([&](auto v) DLLAMA_INLINE {
          sums[r][v] = Dot::template add<kQuad, step>(sums[r][v], codes[v], at.activations[r * at.stride].values);
        });
      });
    });
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      unroll<Vectors>([&](auto v) DLLAMA_INLINE { dots[r][v] = Dot::finish(sums[r][v], bias(r)); });
    });
  }
};

/// A whole block's dot products times the activations' scale.
DLLAMA_INLINE inline Floats scaled_dots(Ints dots, const ActivationBlock& block) {
  const Floats started = from_raw(reinterpret_cast<RawFloats>(dots));
#if defined(__FMA__) || defined(__aarch64__)
  return multiply_add(started, Floats(block.scale), Floats(block.scaled_start));
#else
  return (started - kRounder) * block.scale;
#endif
}

/// sums[r][v] += of_activations(row r's block, r, v) * of_weights(the block, vector v's first row)
template <size_t Vectors, size_t Rows>
DLLAMA_INLINE inline void add_products(const TileBlock& at, Floats (&sums)[Rows][Vectors], auto of_activations,
                                       auto of_weights) {
  Floats weights[Vectors];
  unroll<Vectors>([&](auto v) DLLAMA_INLINE { weights[v] = of_weights(at.weights, at.row + v * kLanes); });
  unroll<Rows>([&](auto r) DLLAMA_INLINE {
    unroll<Vectors>([&](auto v) DLLAMA_INLINE {
      sums[r][v] = multiply_add(of_activations(at.activations[r * at.stride], r, v), weights[v], sums[r][v]);
    });
  });
}

/// The very numbers that a Folded block's dot products would be, from the block as it is packed.
template <class Isa, class Format, size_t Vectors, size_t Rows>
DLLAMA_INLINE inline void dot_folded(const TileBlock& at, Ints (&dots)[Rows][Vectors]) {
  unroll<2>([&](auto group) DLLAMA_INLINE {
    Ints parts[Rows][Vectors];
    Isa::template dot_group<typename Isa::template Dot<Format::kForm.range>, Format, group>(at, parts);
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      const Ints start = broadcast(bias_of<form_of_bytes(ByteDot::Signed, 0), 0>(at.activations[r * at.stride]));
      unroll<Vectors>([&](auto v) DLLAMA_INLINE {
        const Ints factor = Format::template factor<group>(at.weights.block, at.row + v * kLanes);
        dots[r][v] = (group == 0 ? start : dots[r][v]) + parts[r][v] * factor;
      });
    });
  });
}

template <class Isa, class Format, size_t Vectors, size_t Rows>
DLLAMA_INLINE inline void add_block(const TileBlock& at, Floats (&sums)[Rows][Vectors]) {
  constexpr Form kForm = Format::kForm;
  constexpr size_t kScales = kForm.folds ? 1 : kForm.groups;
  unroll<kForm.shifts>([&](auto index) DLLAMA_INLINE {
    const auto total = [&](const ActivationBlock& block, size_t, size_t) DLLAMA_INLINE {
      return Floats(index + 1 < kForm.shifts ? block.scaled_first_half_sum : block.scaled_sum);
    };
    add_products(at, sums, total, Format::template shift<index>);
  });
  unroll<kScales>([&](auto group) DLLAMA_INLINE {
    Ints dots[Rows][Vectors];
    if constexpr (kForm.folds) {
      dot_folded<Isa, Format>(at, dots);
    } else {
      Isa::template dot_group<typename Isa::template Dot<kForm.range>, Format, group>(at, dots);
    }
    const auto scaled = [&](const ActivationBlock& block, size_t r, size_t v) DLLAMA_INLINE {
      return kScales == 2 ? to_floats(dots[r][v]) * block.scale : scaled_dots(dots[r][v], block);
    };
    add_products(at, sums, scaled, Format::template scale<group>);
  });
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
    asm("" : "+r"(at.weights.block), "+r"(at.row));
    add_block<Isa, Format>(at, sums);
    at.weights.block += Format::kBytes;
    ++at.weights.index;
  }
  store_sums(sums, output);
}

/// Runs every row of the batch against `blocks` blocks of one panel. Between them the tiles prefetch the `next_bytes`
/// bytes at `next`, so that memory is read at an even pace.
template <class Isa, class Format, size_t MostRows = Isa::kTileRows>
__attribute__((flatten, noinline)) void multiply_panel(const TileBlock& at, size_t blocks, size_t rows,
                                                       const std::byte* next, size_t next_bytes,
                                                       const TileOutput& output) {
  const size_t passes = rows == 1 ? 1 : ceil_div(rows, MostRows) * kPanelVectors / Isa::kTileVectors;
  Lookahead ahead{next, ceil_div(next_bytes, passes * blocks)};
  for_each_tile<MostRows>(rows, [&](size_t first, auto count) {
    constexpr size_t kVectors = count == 1 ? kPanelVectors : Isa::kTileVectors;
    for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes, ahead.next += ahead.step * blocks) {
      integer_tile<Isa, Format, kVectors, count>({at.weights, row, at.activations + first * at.stride, at.stride},
                                                 blocks, ahead, output.at(first, row));
    }
  });
}

template <class Isa, class Format>
__attribute__((noinline)) void multiply_unpacked_panel(const Product& product, BlockCursor at, TileOutput output) {
  using Staged = Isa::template Staged<Format::kForm>;
  constexpr size_t kMostBlocks = 24;  // as many as stay in the first-level cache
  alignas(kCacheLine) std::byte staged[kMostBlocks * Staged::kBytes];
  const size_t blocks = product.columns.size() / kBlock;
  const size_t step = ceil_div(blocks, ceil_div(blocks, kMostBlocks));
  for (size_t first = 0; first < blocks; first += step, output.accumulate = true) {
    const bool last = first + step >= blocks;
    const size_t count = last ? blocks - first : step;
    for (std::byte* block = staged; block != staged + count * Staged::kBytes; block += Staged::kBytes) {
      for (size_t row = 0; row < kPanelRows; row += kLanes) {
        Staged::template unpack_scales<Format>(at, row, block);
        Staged::template unpack_codes<Format>(at.block, row, block);
      }
      at.block += Format::kBytes;
      ++at.index;
    }
    multiply_panel<Isa, Staged>({{staged}, 0, product.blocks + first, product.input_stride / kBlock}, count,
                                product.rows, at.block,
                                step * Format::kBytes + (last ? Format::kLayout.first_block(product.columns) : 0),
                                last ? output : TileOutput{output.values, output.stride, output.accumulate});
  }
}

/// The most rows for which every tile unpacks for itself. Plain nibbles and bytes cost next to nothing to unpack.
constexpr size_t most_rows_unstaged(Coding coding) {
  if (coding.bits == 8) return SIZE_MAX;
  return coding.bits == 4 && !coding.uses_table ? 19 : 1;
}

template <class Isa, WeightType Type>
void multiply_integers(const Product& product) {
  using Format = Packed<Type, Isa::kByteDot>;
  constexpr size_t kStreamLookahead = 4096;
  constexpr size_t kMostRows = most_rows_unstaged(Format::kCoding);
  const size_t bytes = panel_bytes(Type, product.columns);
  const bool one_pass = product.rows == 1 || (product.rows <= Isa::kTileRows && Isa::kTileVectors == kPanelVectors);
  for (size_t index = 0; index < product.panel_count; ++index) {
    const std::byte* panel = product.panels + index * bytes;
    const BlockCursor at{panel + Format::kLayout.first_block(product.columns), panel,
                         product.columns.begin % kSuperblock / kBlock};
    const TileOutput output = output_of(product).at(0, index * kPanelRows);
    if (product.rows <= kMostRows) {
      multiply_panel<Isa, Format, kMostRows == 1 ? 1 : Isa::kTileRows>(
          {at, 0, product.blocks, product.input_stride / kBlock}, product.columns.size() / kBlock, product.rows,
          one_pass ? at.block + kStreamLookahead : panel + bytes, bytes, output);
    } else if constexpr (kMostRows != SIZE_MAX) {
      using Source = std::conditional_t<Format::kForm.folds, Folded<Format, Isa::kByteDot>, Format>;
      multiply_unpacked_panel<Isa, Source>(product, at, output);
    }
  }
}

}  // namespace
}  // namespace dllama
