#include "common/model/shard_weights.h"

#include <algorithm>
#include <cstring>

namespace dllama {
namespace {

size_t early_columns_of(const ModelSpec& spec, Role role) {
  if (role == Role::Query || role == Role::Key || role == Role::Value) return early_columns(spec, Role::AttentionNorm);
  return role == Role::Gate || role == Role::Up ? early_columns(spec, Role::FeedForwardNorm) : 0;
}

std::array<Slice, 2> parts_of(const ModelSpec& spec, const Slice& slice, bool with_early_columns) {
  std::array parts{slice, slice};
  parts[kEarly].columns.end = parts[kLate].columns.begin +=
      with_early_columns ? early_columns_of(spec, slice.id.role) : 0;
  return parts;
}

}  // namespace

size_t ShardWeights::size(const ModelSpec& spec, const Shard& shard, bool with_early_columns) {
  size_t total = 0;
  for (const Slice& slice : slices_of(spec, shard)) {
    for (const Slice& part : parts_of(spec, slice, with_early_columns)) total += part.packed_bytes();
  }
  return total;
}

ShardWeights::ShardWeights(const ModelSpec& spec, const Shard& shard, bool with_early_columns, std::byte* memory)
    : tensors_(spec.tensor_count()) {
  for (const Slice& slice : slices_of(spec, shard)) {
    PackedMatrix& matrix =
        tensors_[slice.id.index()] = {slice.type, ceil_div(slice.rows.size(), kPanelRows), slice.rows.begin};
    for (const Part index : {kEarly, kLate}) {
      const Slice part = parts_of(spec, slice, with_early_columns)[index];
      matrix.parts[index] = {part.columns, memory, panel_bytes(slice.type, part.columns)};
      memory += part.packed_bytes();
    }
    if (const auto owner = info(slice.id.role).bias_of)
      tensors_[TensorId{*owner, slice.id.layer}.index()].bias = values(slice.id);
  }
}

std::byte* ShardWeights::place_of(const Slice& piece, Part part) const {
  const PackedMatrix& target = matrix(piece.id);
  return target.parts[part].panel(piece.id.expert * target.panels + (piece.rows.begin - target.first_row) / kPanelRows);
}

void pack_piece(const Slice& piece, const StoredRows& rows, Range columns, Interleave interleave, std::byte* target) {
  if (columns.empty()) return;
  const std::byte* source =
      rows.data + stored_bytes(piece.type, columns).begin - stored_bytes(piece.type, piece.columns).begin;
  if (piece.id.is_plain()) {
    for (size_t row = 0; row < rows.count; ++row)
      std::memcpy(target + row * piece.row_size(), source + row * rows.stride, piece.row_size());
    return;
  }
  for (size_t row = 0; row < rows.count; row += kPanelRows, target += panel_bytes(piece.type, columns)) {
    pack_panel(piece.type, {source + row * rows.stride, rows.stride, std::min(kPanelRows, rows.count - row)}, columns,
               target, interleave);
  }
}

}  // namespace dllama
