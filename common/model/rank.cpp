#include "common/model/rank.h"

#include <xxhash.h>

#include <cmath>

namespace dllama {
namespace {

void write_turns(size_t position, const std::vector<float>& frequencies, double magnitude, float* turns) {
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double angle = static_cast<double>(position) * frequencies[pair];
    turns[pair] = static_cast<float>(magnitude * std::cos(angle));
    turns[frequencies.size() + pair] = static_cast<float>(magnitude * std::sin(angle));
  }
}

}  // namespace

Rank::Rank(ModelSpec spec, Plan plan, size_t rank, Mesh& mesh, LocalNode& node)
    : spec_(std::move(spec)),
      plan_(std::move(plan)),
      rank_(rank),
      stage_(plan_.stage_of(rank)),
      mesh_(mesh),
      pool_(node.pool()),
      stretches_([&] {
        std::vector<Stretch> stretches;
        for (const Shard& part : {shard().on_cpu(), shard().on_gpu()}) {
          if (!part.layers.empty()) stretches.push_back({part.layers, node.make_device(spec_, part, plan_)});
        }
        return stretches;
      }()),
      scanner_(stretches_.back().device->logits(), shard().vocabulary),
      early_{{mesh, stage_, rank, plan_.exchange_type, node.kernels(), spec_.width}},
      late_{{mesh, stage_, rank, plan_.exchange_type, node.kernels(),
             stage_.size() > 1 ? most_rows(spec_) * spec_.width : 0}},
      residual_(most_rows(spec_) * spec_.width),
      turns_(most_rows(spec_) * 2 * spec_.head_size) {
  if (shard().gpu_layers > 0 && stage_.size() == 1) warm_up_gpu();
}

/// Has the GPU load the code for a prompt and record a token's graph now, rather than in the first steps.
void Rank::warm_up_gpu() {
  for (const size_t rows : {std::min(kPagePositions, spec_.context), size_t{1}}) {
    const Step step{{{0, rows, 1, {0}}}};
    cut_halves(step);
    run_stretch(stretches_.back());
  }
}

void Rank::load(const Slice& piece, const StoredRows& rows) {
  const bool in_first = piece.id.role >= Role::AttentionNorm && stretches_.front().layers.contains(piece.id.layer);
  (in_first ? stretches_.front() : stretches_.back()).device->load(piece, rows);
}

Reply Rank::run(const Step& step, std::span<const std::byte> embeddings) {
  const Clock::time_point start = Clock::now();
  const Traffic traffic_before = mesh_.traffic();
  Reply reply;
  for (const PageCopy& copy : step.page_copies) {
    for (const Stretch& stretch : stretches_) stretch.device->copy_page(copy);
  }
  if (!step.segments.empty()) {
    cut_halves(step);
    take_input(step, embeddings);
    run_devices();
    scored_rows_ = step.scored_rows();
    if (stage_.size() > 1) reply.residual_hash = hash_residual();
    if (stage_.end < plan_.shards.size() && rank_ == stage_.begin)
      send_rows(std::as_bytes(pass_.residual), plan_.stage_of(stage_.end));
  }
  for (const LogitQuery& query : step.queries) {
    if (shard().vocabulary.empty()) break;
    if (query.row >= scored_rows_) throw Error("a query asks for row {} of {} scored rows", query.row, scored_rows_);
    reply.summaries.push_back(scanner_.scan(query));
  }
  reply.compute_seconds = seconds_since(start) - (mesh_.traffic() - traffic_before).seconds;
  return reply;
}

void Rank::run_devices() {
  if (plan_.shards.size() > 1 && pass_.halves[0].rows.size() > 1) pool_.set_chore([this] { keep_links_moving(); });
  const std::unique_ptr<ThreadPool, void (*)(ThreadPool*)> end_chore(&pool_, [](auto* pool) { pool->set_chore({}); });
  for (const Stretch& stretch : stretches_) run_stretch(stretch);
}

void Rank::run_stretch(const Stretch& stretch) {
  const bool scores = &stretch == &stretches_.back() && !shard().vocabulary.empty();
  stretch.device->run(pass_, !scores || stage_.size() > 1, [&] {
    run_layers(*stretch.device, stretch.layers);
    if (scores) stretch.device->score();
  });
}

void Rank::run_layers(Device& device, Range layers) {
  for (size_t layer = layers.begin; layer < layers.end; ++layer) {
    const bool drops_rows = layer + 1 == spec_.layers && spec_.is_causal;
    const std::array<Batch, 2>& live = drops_rows ? pass_.kept : pass_.halves;
    for (size_t half = 0; half < live.size() && !pass_.halves[half].rows.empty(); ++half) {
      await_residual(device, pass_.halves[half], {Role::AttentionNorm, layer});
      device.remember(layer, pass_.halves[half]);
      if (live[half].rows.empty()) continue;
      if (drops_rows) device.keep_rows(live[half]);
      device.attend(layer, live[half]);
      add_output(device, live[half], {Role::AttentionOut, layer});
    }
    for (const Batch& batch : live) {
      if (batch.rows.empty()) continue;
      await_residual(device, batch, {Role::FeedForwardNorm, layer});
      device.feed_forward(layer, batch);
      add_output(device, batch, {Role::Down, layer});
    }
  }
  for (Transfer* transfer : {&early_, &late_}) finish(device, *transfer, TensorId{Role::OutputNorm});
}

/// Starts adding every rank's product with `matrix` to the batch's residual.
void Rank::add_output(Device& device, const Batch& batch, TensorId matrix) {
  if (stage_.size() == 1) return device.project_and_add(matrix, batch);
  const auto start = [&](Transfer& transfer, Range columns) {
    const std::span<const float> partial = device.project(matrix, batch, columns);
    finish(device, transfer, std::nullopt);  // the other half's
    transfer.exchange.start(partial);
    std::tie(transfer.batch, transfer.matrix, transfer.columns) = std::tuple(&batch, matrix, columns);
  };
  const bool ends_layer = matrix.role == Role::Down;
  const bool in_two_parts = sends_early_ && !(ends_layer && matrix.layer + 1 == shard().layers.end);
  const size_t cut = in_two_parts ? early_columns(spec_, ends_layer ? Role::AttentionNorm : Role::FeedForwardNorm) : 0;
  if (cut > 0) start(early_, {0, cut});
  start(late_, {cut, spec_.width});
}

void Rank::await_residual(Device& device, const Batch& batch, TensorId norm) {
  if (late_.batch != &batch) return;
  if (early_.batch != nullptr) {
    finish(device, early_, norm);
    device.start_early(norm, batch);
  }
  finish(device, late_, norm);
}

void Rank::finish(Device& device, Transfer& transfer, std::optional<TensorId> next_norm) {
  if (transfer.batch == nullptr) return;
  size_t turn = 0;
  const std::span<const float> total =
      transfer.exchange.finish([&] { return next_norm && device.prefetch(*next_norm, turn++); });
  device.add(transfer.matrix, *std::exchange(transfer.batch, nullptr), transfer.columns, total);
}

/// Called between tasks, since socket buffers alone cannot carry a large message while this rank computes.
void Rank::keep_links_moving() {
  if (Clock::now() < next_pump_) return;
  mesh_.pump();
  late_.exchange.advance();
  next_pump_ = Clock::now() + std::chrono::microseconds(500);
}

uint64_t Rank::hash_residual() const {
  uint64_t hash = 0;
  for (const Batch& batch : shard().layers.end == spec_.layers ? pass_.kept : pass_.halves) {
    hash = XXH3_64bits_withSeed(residual_.data() + batch.first_row * spec_.width,
                                batch.rows.size() * spec_.width * sizeof(float), hash);
  }
  return hash;
}

void Rank::take_input(const Step& step, std::span<const std::byte> embeddings) {
  const bool first_stage = stage_.begin == 0;
  const WeightType type = first_stage && !step.has_float_rows ? spec_.type({Role::Embedding}) : WeightType::F32;
  if (rank_ == 0) send_rows(embeddings, {1, stage_.end});
  const std::span<const std::byte> rows =
      rank_ == 0 ? embeddings
                 : mesh_.receive(first_stage ? 0 : plan_.stage_of(stage_.begin - 1).begin, FrameType::Rows);
  if (rows.size() != step.rows() * row_bytes(type, spec_.width)) {
    throw Error("a step of {} rows came with {} bytes of input", step.rows(), rows.size());
  }
  decode_row(type, rows.data(), pass_.residual);
  if (first_stage && spec_.embedding_scale != 1) {
    for (float& value : pass_.residual) value *= spec_.embedding_scale;
  }
}

void Rank::send_rows(std::span<const std::byte> rows, Range ranks) {
  for (size_t rank = ranks.begin; rank < ranks.end; ++rank) mesh_.send(rank, FrameType::Rows, rows);
}

void Rank::cut_halves(const Step& step) {
  const size_t rows = step.rows();
  sends_early_ = plan_.sends_early && rows == 1;
  pass_.residual = {residual_.data(), rows * spec_.width};
  pass_.turns = {turns_.data(), rows * 2 * spec_.head_size};
  const size_t cut = stage_.size() > 1 && rows >= kFewestRowsToHalve ? rows / 2 : rows;
  for (size_t half = 0; half < pass_.halves.size(); ++half) {
    for (Batch* batch : {&pass_.halves[half], &pass_.kept[half]}) {
      batch->rows.clear();
      batch->first_row = half * cut;
    }
  }
  size_t index = 0;
  for (const Segment& segment : step.segments) {
    for (size_t row = 0; row < segment.rows; ++row, ++index) {
      const size_t half = index < cut ? 0 : 1;
      const Batch::Row entry{&segment, segment.position + row, index - half * cut};
      pass_.halves[half].rows.push_back(entry);
      if (row + segment.scored_rows >= segment.rows) pass_.kept[half].rows.push_back(entry);
      float* turns = &turns_[index * 2 * spec_.head_size];
      write_turns(entry.position, spec_.rope_frequencies, spec_.rope_magnitude, turns);
      if (spec_.window > 0) write_turns(entry.position, spec_.windowed_rope_frequencies, 1, turns + spec_.head_size);
    }
  }
}

}  // namespace dllama
