// The layout that the CPU kernels read: panels of 32 interleaved rows, so that each SIMD lane owns one output row.
//
// A float panel is [column][row]. A quantised panel holds, for each block of columns, the rows' 32 scales and then
// their codes as [4-byte word][row]. Either takes as many bytes as the stored rows.
#pragma once

#include <cstddef>

#include "kernels/stored_rows.h"
#include "kernels/weight_type.h"

namespace dllama {

inline constexpr size_t kPanelRows = 32;

constexpr size_t panel_bytes(WeightType type, size_t columns) { return kPanelRows * row_bytes(type, columns); }

/// Packs up to kPanelRows rows into one panel; rows that are lacking become zero.
void pack_panel(WeightType type, const StoredRows& rows, size_t columns, std::byte* panel);

}  // namespace dllama
