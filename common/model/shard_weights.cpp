#include "common/model/shard_weights.h"

#include <algorithm>
#include <cstring>

namespace dllama {
namespace {

size_t packed_bytes(const Slice& slice) {
  return slice.id.is_norm() ? slice.bytes() : round_up(slice.rows.size(), kPanelRows) * slice.row_size();
}

size_t early_columns_of(const ModelSpec& spec, Role role) {
  if (role == Role::Query || role == Role::Key || role == Role::Value) return early_columns(spec, Role::AttentionNorm);
  return role == Role::Gate || role == Role::Up ? early_columns(spec, Role::FeedForwardNorm) : 0;
}

}  // namespace

ShardWeights::ShardWeights(const ModelSpec& spec, const Shard& shard, bool with_early_columns)
    : tensors_(spec.tensor_count()) {
  const std::vector<Slice> slices = slices_of(spec, shard);
  size_t total = 0;
  for (const Slice& slice : slices) total += packed_bytes(slice);
  memory_ = Pages(total);
  std::byte* next = memory_.data();
  for (const Slice& slice : slices) {
    const size_t panels = ceil_div(slice.rows.size(), kPanelRows);
    const size_t cut = with_early_columns ? early_columns_of(spec, slice.id.role) : 0;
    const PackedColumns early{{0, cut}, next, panel_bytes(slice.type, cut)};
    const PackedColumns late{
        {cut, slice.columns.size()}, early.panel(panels), panel_bytes(slice.type, slice.columns.size() - cut)};
    tensors_[slice.id.index()] = {slice.type, panels, slice.rows.begin, {early, late}};
    next += packed_bytes(slice);
  }
}

void ShardWeights::load(const Slice& piece, const StoredRows& rows) {
  PackedMatrix& target = tensors_[piece.id.index()];
  if (piece.id.is_norm()) {
    std::memcpy(target.parts[kLate].data, rows.data, piece.bytes());
    return;
  }
  for (size_t row = 0; row < rows.count; row += kPanelRows) {
    for (const PackedColumns& part : target.parts) {
      const std::byte* source = rows.data + row * rows.stride + row_bytes(target.type, part.columns.begin);
      pack_panel(target.type, {source, rows.stride, std::min(kPanelRows, rows.count - row)}, part.columns.size(),
                 part.panel((piece.rows.begin - target.first_row + row) / kPanelRows));
    }
  }
}

}  // namespace dllama
