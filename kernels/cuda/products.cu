// A block takes a panel, and each lane one of its outputs. The warps split the columns.
#include "kernels/cuda/panel_blocks.cuh"

namespace dllama::gpu {
namespace {

constexpr unsigned kMostWarps = 16;

/// A warp finishes one panel's outputs for one row. `sums(i)` is this lane's sum for the ith matrix from `matrices` on.
template <class Sums>
__device__ void end_panel(const Product& product, const Matrix* matrices, size_t panel, size_t input_row,
                          size_t first_output, Sums sums) {
  const float factor = product.input.factors != nullptr ? product.input.factors[input_row] : 1.0F;
  const auto finished = [&](unsigned index) {
    const float* bias = matrices[index].bias;
    return fmaf(sums(index), factor, bias != nullptr ? bias[panel * kPanelRows + threadIdx.x] : 0.0F);
  };
  const float x = finished(0);
  if (product.ending == Ending::Activate) {
    const float activated = x / (1 + expf(-x * fmaf(product.curve.cubic * x, x, product.curve.linear)));
    store_block(product.output, first_output, product.matrix_count > 1 ? activated * finished(1) : activated);
  } else {
    float& target = product.output.floats[first_output + threadIdx.x];
    target = product.ending == Ending::Add ? target + x : x;
  }
}

/// Adds this warp's share of the columns to each row's sum. `starts` are the rows' first blocks in the input.
template <class Block, unsigned Tile>
__device__ __forceinline__ void sum_columns(const std::byte* panel, Range columns, const Rows& input,
                                            const unsigned (&starts)[Tile], unsigned rows, float (&sums)[Tile]) {
  // One row has too little arithmetic to hide a load behind, so it keeps as many blocks on their way as registers
  // allow.
  constexpr unsigned kTogether = Tile > 1 ? 1 : Block::kMostTogether;
  const auto blocks = static_cast<unsigned>(columns.size() / kBlock);
  const unsigned end = blocks * (threadIdx.y + 1) / blockDim.y;
  unsigned index = blocks * threadIdx.y / blockDim.y;
  const auto add = [&](const Block& block, size_t place) {
#pragma unroll
    for (unsigned row = 0; row < Tile; ++row) {
      if (row == 0 || row < rows) sums[row] = __fadd_rn(sums[row], block.dot(input, starts[row] + place));
    }
  };
  if constexpr (kTogether > 1) {
#pragma unroll 1
    for (; index + kTogether <= end; index += kTogether) {
      Block together[kTogether];
#pragma unroll
      for (unsigned i = 0; i < kTogether; ++i) together[i] = Block(panel, columns, size_t{index} + i);
      __syncwarp();  // which keeps the compiler from putting the loads off
#pragma unroll
      for (unsigned i = 0; i < kTogether; ++i) add(together[i], size_t{index} + i);
    }
  }
#pragma unroll 1
  for (; index < end; ++index) add(Block(panel, columns, index), index);
}

template <unsigned Tile>
__global__ void __launch_bounds__(kMostWarps* kWarp, Tile == 1 ? 2 : 1)
    multiply_kernel(const __grid_constant__ Product product) {
  __shared__ float warp_sums[2][kMostWarps][Tile][kWarp];
  const bool routed = product.routes.tiles != nullptr;
  const bool activates = product.ending == Ending::Activate;
  const unsigned rows_left = static_cast<unsigned>(product.rows) - blockIdx.y * Tile;
  const ExpertTile tile =
      routed ? product.routes.tiles[blockIdx.y] : ExpertTile{0, blockIdx.y * Tile, rows_left < Tile ? rows_left : Tile};
  if (tile.count == 0) return;
  const auto output_row = [&](unsigned row) {
    return routed ? product.routes.order[tile.first + row] : tile.first + row;
  };
  const unsigned outputs_per_input = routed && activates ? static_cast<unsigned>(product.routes.active) : 1;

  const Matrix* matrices = product.matrices;
  size_t panel = blockIdx.x;
  for (; panel >= matrices->panels; ++matrices) panel -= matrices->panels;

  unsigned starts[Tile];
#pragma unroll
  for (unsigned row = 0; row < Tile; ++row) {
    starts[row] = row < tile.count ? output_row(row) / outputs_per_input * (product.input.width / kBlock) : 0;
  }
#pragma unroll 1
  for (unsigned index = 0; index < (activates ? product.matrix_count : 1); ++index) {
    const Matrix& matrix = matrices[index];
    const std::byte* data = matrix.data + (tile.expert * matrix.panels + panel) * matrix.panel_size;
    float sums[Tile]{};
    with_block_kind(matrix.type, [&](auto kind) {
      sum_columns<typename decltype(kind)::Type>(data, matrix.columns, product.input, starts, tile.count, sums);
    });
#pragma unroll
    for (unsigned row = 0; row < Tile; ++row) warp_sums[index][threadIdx.y][row][threadIdx.x] = sums[row];
  }
  __syncthreads();

  for (unsigned row = threadIdx.y; row < tile.count; row += blockDim.y) {
    const size_t first = output_row(row) * product.output.width + product.first_output + blockIdx.x * kPanelRows;
    end_panel(product, matrices, panel, output_row(row) / outputs_per_input, first, [&](unsigned index) {
      float sum = 0;
      for (unsigned warp = 0; warp < blockDim.y; ++warp) sum += warp_sums[index][warp][row][threadIdx.x];
      return sum;
    });
  }
}

__global__ void finish_kernel(const __grid_constant__ Product product, const float* sums) {
  const auto panels = static_cast<unsigned>(product.matrices[0].panels);
  const size_t row = warp_item() / panels;
  const size_t panel = warp_item() % panels;
  if (row >= product.rows) return;
  end_panel(
      product, product.matrices, panel, row, row * product.output.width + product.first_output + panel * kPanelRows,
      [&](unsigned index) { return sums[((index * product.rows + row) * panels + panel) * kPanelRows + threadIdx.x]; });
}

__global__ void unpack_kernel(const __grid_constant__ Matrix matrix, Half* halves) {
  const auto blocks = static_cast<unsigned>(matrix.columns.size() / kBlock);
  const size_t panel = warp_item() / blocks;
  const unsigned index = warp_item() % blocks;
  if (panel >= matrix.panels) return;
  auto* target = reinterpret_cast<uint4*>(halves + ((panel * kPanelRows + threadIdx.x) * blocks + index) * kBlock);
  with_block_kind(matrix.type, [&](auto kind) {
    const typename decltype(kind)::Type block(matrix.data + panel * matrix.panel_size, matrix.columns, index);
    const auto pair = [&](unsigned column) {
      return half_bits(block.weight(column)) | uint32_t{half_bits(block.weight(column + 1))} << 16;
    };
#pragma unroll
    for (unsigned column = 0; column < kBlock; column += 8) {
      target[column / 8] = uint4{pair(column), pair(column + 2), pair(column + 4), pair(column + 6)};
    }
  });
}

}  // namespace

void multiply(StreamHandle stream, const Product& product) {
  size_t panels = 0;
  for (size_t index = 0; index < (product.ending == Ending::Activate ? 1 : product.matrix_count); ++index) {
    panels += product.matrices[index].panels;
  }
  // Few panels need more warps each to fill a large GPU. The count follows from the shape alone, and so do the sums.
  constexpr size_t kFewPanels = 256;
  const size_t warps =
      std::clamp<size_t>(product.input.width / kBlock / 4, 1, panels <= kFewPanels ? kMostWarps : kMostWarps / 2);
  const size_t tile = rows_in_tile(product.rows);
  const size_t tiles =
      product.routes.tiles != nullptr ? most_expert_tiles(product.routes, product.rows) : ceil_div(product.rows, tile);
  const auto kernel = tile == 1 ? multiply_kernel<1> : tile == 4 ? multiply_kernel<4> : multiply_kernel<8>;
  launch(kernel, stream, {panels, tiles}, warps, product);
}

void unpack_to_halves(StreamHandle stream, const Matrix& matrix, Half* halves) {
  launch_warps(unpack_kernel, stream, matrix.panels * matrix.columns.size() / kBlock, matrix, halves);
}

void finish_product(StreamHandle stream, const Product& product, const float* sums) {
  launch_warps(finish_kernel, stream, product.rows * product.matrices[0].panels, product, sums);
}

}  // namespace dllama::gpu
