// The layout that the kernels read: panels of 32 interleaved rows, so that each SIMD lane or GPU thread owns one output
// row. A panel is a run of fields, and a field holds one value of each row.
//
// A float panel has a field for each column. A quantised one starts with the scale and minimum of every superblock that
// it touches. Then each block has its own scale and minimum or else its factor bytes, and its codes in up to two planes
// of bits. A plane of W bits is W words of four bytes; byte j of word w holds the codes of columns 4w + j, 4(w + W) + j
// and so on, lowest bits first.
#pragma once

#include <cstddef>

#include "kernels/stored_rows.h"
#include "kernels/weight_type.h"

namespace dllama {

inline constexpr size_t kPanelRows = 32;
/// A field of four-byte words.
inline constexpr size_t kWordBytes = kPanelRows * 4;

/// How many bytes of a row's plane stay together. For a GPU, a field of a float panel has that many too.
enum class Interleave : uint8_t { ForCpu = 4, ForGpu = 16 };

/// In bytes, for all rows of a panel.
struct PanelLayout {
  size_t head_bytes;
  unsigned low_bits;
  unsigned high_bits;
  /// Offsets in a block.
  size_t low_plane;
  size_t high_plane;
  size_t block_bytes;

  constexpr explicit PanelLayout(Coding coding)
      : head_bytes(coding.factor_bytes > 0 ? scale_bytes(coding) : 0),
        low_bits(std::bit_floor(unsigned{coding.bits})),
        high_bits(coding.bits - low_bits),
        low_plane(coding.factor_bytes > 0 ? kPanelRows * coding.factor_bytes * coding.groups : scale_bytes(coding)),
        high_plane(low_plane + low_bits * kWordBytes),
        block_bytes(high_plane + high_bits * kWordBytes) {}

  [[nodiscard]] constexpr size_t first_block(Range columns) const {
    return head_bytes * columns.in_units(kSuperblock).size();
  }

 private:
  static constexpr size_t scale_bytes(Coding coding) {
    return kPanelRows * sizeof(Half) * (coding.has_minimum ? 2 : 1);
  }
};

/// `columns` count from the start of the tensor's row, as superblocks do.
constexpr size_t panel_bytes(WeightType type, Range columns) {
  if (!info(type).is_quantized()) return kPanelRows * row_bytes(type, columns.size());
  const PanelLayout layout(info(type).coding);
  return layout.first_block(columns) + columns.size() / kBlock * layout.block_bytes;
}

/// Packs up to kPanelRows rows into one panel; rows that are lacking become zero.
void pack_panel(WeightType type, const StoredRows& rows, Range columns, std::byte* panel,
                Interleave interleave = Interleave::ForCpu);

}  // namespace dllama
