#include "kernels/packing.h"

#include <algorithm>
#include <cstring>

#include "kernels/stored_blocks.h"

namespace dllama {
namespace {

template <class T>
void put(std::byte* fields, size_t field, size_t row, const T& value) {
  std::memcpy(fields + (field * kPanelRows + row) * sizeof value, &value, sizeof value);
}

/// Writes `Width` bits of each code, from bit `Shift` on.
template <unsigned Width, unsigned Shift, size_t Together>
void put_plane(const stored::Codes& codes, size_t row, std::byte* plane) {
  using Words = uint32_t __attribute__((vector_size(16)));
  constexpr uint32_t kMask = 0x01010101U * ((1U << Width) - 1);
  std::array<Words, 2> words{reinterpret_cast<Words>(codes[0]) >> Shift & kMask,
                             reinterpret_cast<Words>(codes[1]) >> Shift & kMask};
  // Each step folds the later half of the words into the upper bits of the earlier half.
  if constexpr (Width <= 4) words[0] |= words[1] << 4;
  if constexpr (Width <= 2) words[0] |= __builtin_shufflevector(words[0], words[0], 2, 3, 2, 3) << 2;
  if constexpr (Width <= 1) words[0] |= __builtin_shufflevector(words[0], words[0], 1, 1, 1, 1) << 1;
  using Piece = std::array<std::byte, std::min<size_t>(Together, 4 * Width)>;
  for (size_t field = 0; field < 4 * Width / sizeof(Piece); ++field) {
    put(plane, field, row, stored::read<Piece>(reinterpret_cast<const uint8_t*>(words.data()) + field * sizeof(Piece)));
  }
}

template <WeightType Type, size_t Together>
__attribute__((flatten)) void pack_blocks(StoredRows rows, Range columns, std::byte* __restrict panel) {
  constexpr Coding kCoding = info(Type).coding;
  constexpr PanelLayout kLayout(kCoding);
  const size_t first = columns.begin % info(Type).unit_columns / kBlock;
  std::byte* target = panel + kLayout.first_block(columns);
  for (size_t index = first; index < first + columns.size() / kBlock; ++index, target += kLayout.block_bytes) {
    std::byte* scales = kLayout.head_bytes > 0 ? panel + index / kBlocksInSuperblock * kLayout.head_bytes : target;
    for (size_t row = 0; row < rows.count; ++row) {
      const stored::Block block = stored::block_at<Type>(rows.data + row * rows.stride, index);
      put(scales, 0, row, block.scale);
      if constexpr (kCoding.has_minimum) put(scales, 1, row, block.minimum);
      for (int field = 0; field < kCoding.factor_bytes * kCoding.groups; ++field) {
        put(target, field, row, static_cast<uint8_t>(block.factor_bytes[field]));
      }
      put_plane<kLayout.low_bits, 0, Together>(block.codes, row, target + kLayout.low_plane);
      if constexpr (kLayout.high_bits > 0) {
        put_plane<kLayout.high_bits, kLayout.low_bits, Together>(block.codes, row, target + kLayout.high_plane);
      }
    }
  }
}

template <class Stored>
void pack_floats(StoredRows rows, size_t columns, std::byte* __restrict panel) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(rows.data);
  // A cache line of each row at a time, since rows are often a power of two apart and would evict each other.
  constexpr size_t kRun = 64 / sizeof(Stored);
  for (size_t first = 0; first < columns; first += kRun) {
    for (size_t row = 0; row < rows.count; ++row) {
      for (size_t column = first; column < std::min(first + kRun, columns); ++column) {
        put(panel, column, row, stored::read<Stored>(bytes + row * rows.stride + column * sizeof(Stored)));
      }
    }
  }
}

}  // namespace

void pack_panel(WeightType type, const StoredRows& rows, Range columns, std::byte* panel, Interleave interleave) {
  if (rows.count < kPanelRows) std::memset(panel, 0, panel_bytes(type, columns));
  with_type(type, [&](auto known) {
    if constexpr (!info(known).is_quantized()) {
      using Together = std::array<std::byte, static_cast<size_t>(Interleave::ForGpu)>;
      interleave == Interleave::ForCpu
          ? pack_floats<StoredFloat<known>>(rows, columns.size(), panel)
          : pack_floats<Together>(rows, row_bytes(known, columns.size()) / sizeof(Together), panel);
    } else if (interleave == Interleave::ForCpu) {
      pack_blocks<known, static_cast<size_t>(Interleave::ForCpu)>(rows, columns, panel);
    } else {
      pack_blocks<known, static_cast<size_t>(Interleave::ForGpu)>(rows, columns, panel);
    }
  });
}

}  // namespace dllama
