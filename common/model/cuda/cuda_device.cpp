#include "common/model/cuda/cuda_device.h"

#include "common/model/cuda/sizes.h"

namespace dllama::gpu {

CudaDevice::CudaDevice(Card card, const ModelSpec& spec, const Shard& shard, size_t kv_pages, bool is_alone)
    : spec_(spec),
      shard_(shard),
      stream_(card.index),
      // Zeros, so that a pass may run before the weights have come.
      weights_(spec, shard, false, stream_.allocate_zeros<std::byte>(ShardWeights::size(spec, shard, false))),
      multiplier_(stream_, card.has_blas, most_rows(spec), largest_shape(spec, shard)),
      attention_(stream_, spec, shard, kv_pages, weights_),
      logits_(stream_, kMostScoredRows, shard.vocabulary.size()),
      residual_(stream_.allocate<float>(most_rows(spec) * spec.width)),
      update_(stream_.allocate<float>(most_rows(spec) * spec.width)),
      normed_(stream_.allocate_rows(most_rows(spec), spec.width)),
      attended_(stream_.allocate_rows(most_rows(spec), shard.heads.size() * spec.head_size)),
      gated_(stream_.allocate_rows(most_rows(spec) * spec.active_experts, shard.hidden.size())),
      partial_(is_alone ? 0 : most_rows(spec) * spec.width),
      is_alone_(is_alone) {
  const size_t rows = most_rows(spec);
  normed_.factors = stream_.allocate<float>(rows);
  if (spec.experts == 1) return;
  const size_t choices = rows * spec.active_experts;
  routes_ = {.experts = spec.experts,
             .active = spec.active_experts,
             .scores = stream_.allocate<float>(rows * spec.experts),
             .chosen = stream_.allocate<uint32_t>(choices),
             .weights = stream_.allocate<float>(choices),
             .order = stream_.allocate<uint32_t>(choices),
             .tiles = stream_.allocate<ExpertTile>(choices)};
  gated_.factors = routes_.weights;
  expert_outputs_ = stream_.allocate<float>(choices * spec.width);
}

void CudaDevice::load(const Slice& piece, const StoredRows& rows) {
  std::vector<std::byte> packed(piece.packed_bytes());
  pack_piece(piece, rows, piece.columns, Interleave::ForGpu, packed.data());
  stream_.upload(packed, weights_.place_of(piece, kLate));
}

void CudaDevice::run(const Pass& pass, bool returns_residual, FunctionRef<void()> layers) {
  pass_ = &pass;
  stream_.upload(pass.residual, residual_);
  attention_.start_pass(pass);
  const size_t rows = pass.halves[0].rows.size();
  if (is_alone_ && rows <= kFewRows) {
    Graph& graph = graphs_[{rows, pass.kept[0].rows.size()}];
    if (!graph) graph = stream_.record(layers);
    stream_.replay(graph);
  } else {
    layers();
  }
  stream_.download(residual_, returns_residual ? pass.residual : std::span<float>());
}

Matrix CudaDevice::matrix_of(TensorId id) const {
  const PackedMatrix& matrix = weights_.matrix(id);
  const PackedColumns& packed = matrix.parts[kLate];
  return {matrix.type, packed.data, packed.panel_size, matrix.panels, packed.columns, matrix.bias};
}

void CudaDevice::normalize(TensorId norm, const Batch& batch, size_t first_row) {
  gpu::normalize(stream_.handle(), residual_of(batch), batch.rows.size(),
                 {weights_.values(norm), weights_.matrix(norm).bias, spec_.norm_epsilon}, normed_.from(first_row));
}

void CudaDevice::remember(size_t layer, const Batch& batch) {
  if (shard_.heads.empty()) return;
  normalize({Role::AttentionNorm, layer}, batch);
  multiplier_.multiply(
      {{matrix_of({Role::Query, layer}), matrix_of({Role::Key, layer}), matrix_of({Role::Value, layer})},
       3,
       normed_,
       batch.rows.size(),
       Ending::Store,
       attention_.projections()});
  attention_.remember(layer, batch);
}

void CudaDevice::keep_rows(const Batch& kept) {
  gpu::keep_rows(stream_.handle(), attention_.places(kept), kept.rows.size(), spec_.width, residual_of(kept));
}

void CudaDevice::attend(size_t layer, const Batch& batch) {
  if (!shard_.heads.empty()) attention_.attend(layer, batch, attended_);
}

void CudaDevice::feed_forward(size_t layer, const Batch& batch) {
  if (shard_.hidden.empty()) return;
  const size_t rows = batch.rows.size();
  normalize({Role::FeedForwardNorm, layer}, batch);
  if (spec_.experts > 1) route(stream_.handle(), weights_.values({Role::Router, layer}), normed_, rows, routes_);
  const bool has_gate = spec_.has(Role::Gate);
  multiplier_.multiply(
      {.matrices = {matrix_of({has_gate ? Role::Gate : Role::Up, layer}), matrix_of({Role::Up, layer})},
       .matrix_count = has_gate ? 2U : 1U,
       .input = normed_,
       .rows = rows,
       .ending = Ending::Activate,
       .output = gated_,
       .curve = curve_of(spec_.activation),
       .routes = routes_});
}

void CudaDevice::contract(TensorId matrix, size_t rows, Range columns, Ending ending, float* output) {
  const Rows& input = matrix.role == Role::Down ? gated_ : attended_;
  if (input.width == 0) return stream_.fill(output, 0, rows * columns.size() * sizeof(float));
  Product product{
      {matrix_of(matrix).part(columns.in_units(kPanelRows))}, 1, input, rows, ending, {columns.size(), output}};
  if (!is_routed(matrix)) return multiplier_.multiply(product);
  // A mixture's sums are never sent in parts, so these are all the columns.
  product.output.floats = expert_outputs_;
  product.routes = routes_;
  multiplier_.multiply(product);
  sum_choices(stream_.handle(), expert_outputs_, spec_.active_experts, rows, spec_.width, output);
}

void CudaDevice::add_update(TensorId matrix, const Batch& batch, Range columns) {
  add_rows(stream_.handle(), {update_,
                              batch.rows.size(),
                              columns.size(),
                              residual_of(batch) + columns.begin,
                              spec_.width,
                              {weights_.values(matrix.post_norm()), nullptr, spec_.norm_epsilon}});
}

std::span<const float> CudaDevice::project(TensorId matrix, const Batch& batch, Range columns) {
  const std::span partial(partial_.data(), batch.rows.size() * columns.size());
  contract(matrix, batch.rows.size(), columns, Ending::Store, update_);
  stream_.download(update_, partial);
  return partial;
}

void CudaDevice::add(TensorId matrix, const Batch& batch, Range columns, std::span<const float> total) {
  stream_.upload(total, update_);
  add_update(matrix, batch, columns);
}

void CudaDevice::project_and_add(TensorId matrix, const Batch& batch) {
  const Range columns{0, spec_.width};
  if (!is_routed(matrix) && !spec_.has(matrix.post_norm().role)) {
    return contract(matrix, batch.rows.size(), columns, Ending::Add, residual_of(batch));
  }
  contract(matrix, batch.rows.size(), columns, Ending::Store, update_);
  add_update(matrix, batch, columns);
}

void CudaDevice::score() {
  size_t rows = 0;
  for (const Batch& kept : pass_->kept) {
    normalize({Role::OutputNorm}, kept, rows);
    rows += kept.rows.size();
  }
  if (rows > 0) multiplier_.multiply({{matrix_of({Role::Output})}, 1, normed_, rows, Ending::Store, logits_.rows()});
}

}  // namespace dllama::gpu
