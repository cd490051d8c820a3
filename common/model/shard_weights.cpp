#include "common/model/shard_weights.h"

#include <algorithm>
#include <cstring>

namespace dllama {
namespace {

size_t packed_bytes(const Slice& slice) {
  return slice.id.is_norm() ? slice.bytes() : round_up(slice.rows.size(), kPanelRows) * slice.row_size();
}

}  // namespace

ShardWeights::ShardWeights(const ModelSpec& spec, const Shard& shard) : tensors_(spec.tensor_count()) {
  const std::vector<Slice> slices = slices_of(spec, shard);
  size_t total = 0;
  for (const Slice& slice : slices) total += packed_bytes(slice);
  memory_ = Pages(total);
  std::byte* next = memory_.data();
  for (const Slice& slice : slices) {
    tensors_[slice.id.index()] = {slice.type, ceil_div(slice.rows.size(), kPanelRows), slice.columns.size(), next,
                                  slice.rows.begin};
    next += packed_bytes(slice);
  }
}

void ShardWeights::load(const Slice& piece, const StoredRows& rows) {
  const PackedMatrix& target = matrix(piece.id);
  if (piece.id.is_norm()) {
    std::memcpy(target.data, rows.data, piece.bytes());
    return;
  }
  for (size_t row = 0; row < rows.count; row += kPanelRows) {
    pack_panel(target.type, {rows.data + row * rows.stride, rows.stride, std::min(kPanelRows, rows.count - row)},
               target.columns, target.panel((piece.rows.begin - target.first_row + row) / kPanelRows));
  }
}

}  // namespace dllama
