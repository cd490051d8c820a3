#include "common/model/plan.h"

#include <algorithm>

#include "common/net/exchange.h"
#include "common/system/error.h"
#include "kernels/packing.h"

namespace dllama {
namespace {

void check_covers(const Plan& plan, Range ranks, Range Shard::* member, size_t total, size_t multiple,
                  const char* what) {
  size_t next = 0;
  for (size_t rank = ranks.begin; rank < ranks.end; ++rank) {
    const Range range = plan.shards[rank].*member;
    if (range.begin != next || range.end < next || (range.end % multiple != 0 && range.end != total)) {
      throw Error("the plan gives rank {} the {} from {} to {}", rank, what, range.begin, range.end);
    }
    next = range.end;
  }
  if (next != total) throw Error("the plan places {} {} instead of {}", next, what, total);
}

Range part_of(const ModelSpec& spec, const Shard& shard, Axis axis) {
  if (axis == Axis::Queries) return shard.heads.times(spec.head_size);
  if (axis == Axis::Keys) return shard.kv_heads(spec).times(spec.head_size);
  if (axis == Axis::Hidden) return shard.hidden;
  return axis == Axis::Vocabulary ? shard.vocabulary : Range{0, spec.size(axis)};
}

Slice slice_of(const ModelSpec& spec, const Shard& shard, TensorId id) {
  const RoleInfo& role = info(id.role);
  // Of the ranks whose products are summed, only the first adds the bias.
  if (role.bias_of && !part_of(spec, shard, info(*role.bias_of).columns).contains(0)) return {};
  return {id, spec.type(id), part_of(spec, shard, role.rows), part_of(spec, shard, role.columns),
          spec.stack_size(id.role)};
}

/// What it takes to make one column of the residual before `norm`, and to multiply by it after.
std::pair<size_t, size_t> weights_per_column(const ModelSpec& spec, Role norm) {
  if (norm == Role::AttentionNorm) return {spec.hidden, (spec.heads + 2 * spec.kv_heads) * spec.head_size};
  return {spec.heads * spec.head_size, 2 * spec.hidden};
}

}  // namespace

Range Shard::kv_heads(const ModelSpec& spec) const {
  if (heads.empty()) return {};
  return {heads.begin / spec.heads_per_kv_head(), ceil_div(heads.end, spec.heads_per_kv_head())};
}

Shard Shard::on_cpu() const {
  return {{layers.begin, layers.end - gpu_layers}, heads, hidden, gpu_layers > 0 ? Range{} : vocabulary};
}

Shard Shard::on_gpu() const {
  return {{layers.end - gpu_layers, layers.end}, heads, hidden, gpu_layers > 0 ? vocabulary : Range{}, gpu_layers};
}

Range Plan::stage_of(size_t rank) const {
  Range stage{rank, rank + 1};
  while (stage.begin > 0 && shards[stage.begin - 1].layers == shards[rank].layers) --stage.begin;
  while (stage.end < shards.size() && shards[stage.end].layers == shards[rank].layers) ++stage.end;
  return stage;
}

void Plan::validate(const ModelSpec& spec) const {
  constexpr size_t kMostPages = size_t{1} << 18U;
  if (shards.empty() || shards.size() > kMostRanks) {
    throw Error("a cluster has from 1 to {} nodes, not {}", kMostRanks, shards.size());
  }
  if (kv_pages == 0 || kv_pages > kMostPages) throw Error("the plan asks for {} KV pages", kv_pages);
  for (const Shard& shard : shards) {
    if (shard.gpu_layers > shard.layers.size()) throw Error("the plan puts more layers on a GPU than its node has");
  }
  size_t next_layer = 0;
  for (Range stage; stage.end < shards.size();) {
    stage = stage_of(stage.end);
    const Range layers = shards[stage.begin].layers;
    if (layers.begin != next_layer || layers.end <= layers.begin) {
      throw Error("the plan gives rank {} the layers from {} to {}", stage.begin, layers.begin, layers.end);
    }
    next_layer = layers.end;
    // Two exchanges can be under way at once only if each is a single message.
    if (sends_early && (!can_start_early(spec) ||
                        should_scatter(stage.size(), PartialSumCodec::usual_bytes(exchange_type, spec.width)))) {
      throw Error("the plan sends early among {} ranks, which this model cannot do", stage.size());
    }
    check_covers(*this, stage, &Shard::heads, spec.heads, 1, "heads");
    check_covers(*this, stage, &Shard::hidden, spec.hidden, kBlock, "feed-forward rows");
    check_covers(*this, stage, &Shard::vocabulary, stage.end == shards.size() ? spec.vocabulary : 0, kBlock,
                 "vocabulary rows");
  }
  if (next_layer != spec.layers) throw Error("the plan places {} layers instead of {}", next_layer, spec.layers);
}

bool can_start_early(const ModelSpec& spec) {
  return (spec.roles & roles_of({Role::Router, Role::AttentionPostNorm, Role::FeedForwardPostNorm,
                                 Role::AttentionNormBias, Role::FeedForwardNormBias}))
      .none();
}

size_t early_columns(const ModelSpec& spec, Role norm) {
  const auto [sender, receiver] = weights_per_column(spec, norm);
  return std::max(kBlock, spec.width / kBlock * sender / (sender + receiver) * kBlock) % spec.width;
}

size_t weights_per_spell(const ModelSpec& spec, Role norm) {
  return early_columns(spec, norm) * weights_per_column(spec, norm).second;
}

size_t Slice::packed_bytes() const {
  return id.is_plain() ? bytes() : experts * ceil_div(rows.size(), kPanelRows) * panel_bytes(type, columns);
}

std::vector<Slice> Slice::pieces() const {
  constexpr size_t kPieceBytes = 512 << 10;
  const size_t step = kPanelRows * std::max<size_t>(1, kPieceBytes / panel_bytes(type, columns));
  std::vector<Slice> result;
  for (size_t expert = id.expert; expert < id.expert + experts; ++expert) {
    for (size_t row = rows.begin; row < rows.end; row += step) {
      result.push_back({{id.role, id.layer, expert}, type, {row, std::min(row + step, rows.end)}, columns});
    }
  }
  return result;
}

std::vector<Slice> slices_of(const ModelSpec& spec, const Shard& shard) {
  std::vector<Slice> slices;
  const auto add = [&](TensorId id) {
    if (!spec.has(id.role)) return;
    if (const Slice slice = slice_of(spec, shard, id); slice.bytes() > 0) slices.push_back(slice);
  };
  for (size_t layer = shard.layers.begin; layer < shard.layers.end; ++layer) {
    for (size_t role = kModelRoles; role < kRoles; ++role) add({static_cast<Role>(role), layer});
  }
  if (!shard.vocabulary.empty()) {
    add({Role::OutputNorm});
    add({Role::Output});
  }
  return slices;
}

void count_slices(const ModelSpec& spec, const Shard& shard, FunctionRef<void(const Slice&, size_t count)> visit) {
  for (size_t index = 0; index < kRoles; ++index) {
    const auto role = static_cast<Role>(index);
    if (!spec.has(role) || role == Role::Embedding) continue;
    const Range layers = index >= kModelRoles ? shard.layers : Range{0, shard.vocabulary.empty() ? 0U : 1U};
    std::array<size_t, kWeightTypes.size()> counts{};
    for (size_t layer = layers.begin; layer < layers.end; ++layer)
      ++counts[static_cast<size_t>(spec.type({role, layer}))];
    for (const WeightType type : kAllTypes) {
      const size_t count = counts[static_cast<size_t>(type)];
      if (count == 0) continue;
      Slice slice = slice_of(spec, shard, {role, layers.begin});
      slice.type = type;
      if (slice.bytes() > 0) visit(slice, count);
    }
  }
}

uint64_t weight_bytes(const ModelSpec& spec, const Shard& shard) {
  uint64_t bytes = 0;
  count_slices(spec, shard, [&](const Slice& slice, size_t count) { bytes += count * slice.packed_bytes(); });
  return bytes;
}

}  // namespace dllama
