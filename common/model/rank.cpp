#include "common/model/rank.h"

#include <xxhash.h>

#include <cmath>
#include <cstring>

namespace dllama {

Rank::Rank(ModelSpec spec, Plan plan, size_t rank, Mesh& mesh, LocalNode& node)
    : spec_(std::move(spec)),
      plan_(std::move(plan)),
      rank_(rank),
      stage_(plan_.stage_of(rank)),
      mesh_(mesh),
      pool_(node.pool()),
      device_(spec_, plan_, rank, node.kernels(), node.pool()),
      exchange_(mesh, stage_, rank, plan_.exchange_type, node.kernels(), kMostStepRows * spec_.width),
      early_exchange_(mesh, stage_, rank, plan_.exchange_type, node.kernels(), spec_.width),
      scanner_(node.kernels()),
      residual_(kMostStepRows * spec_.width),
      turns_(kMostStepRows * spec_.head_size) {}

uint64_t Rank::memory_needed(const ModelSpec& spec, const Shard& shard, size_t kv_pages) {
  constexpr uint64_t kProgramBytes = 32 << 20;
  const size_t floats_per_row = 8 * spec.width + 4 * shard.heads.size() * spec.head_size + shard.hidden.size();
  return weight_bytes(spec, shard) + KvCache::bytes(spec, shard, kv_pages) +
         (kMostStepRows * floats_per_row + kMostScoredRows * shard.vocabulary.size()) * sizeof(float) + kProgramBytes;
}

Reply Rank::run(const Step& step, std::span<const std::byte> embeddings) {
  const Clock::time_point start = Clock::now();
  const Traffic traffic_before = mesh_.traffic();
  Reply reply;
  if (!step.segments.empty()) {
    take_input(step, embeddings);
    cut_batches(step);
    run_layers();
    if (stage_.size() > 1) reply.residual_hash = XXH3_64bits(residual_.data(), residual_of(step).size_bytes());
    if (stage_.end == plan_.shards.size()) {
      score(step);
    } else if (rank_ == stage_.begin) {
      send_rows(std::as_bytes(residual_of(step)), plan_.stage_of(stage_.end));
    }
  }
  for (const LogitQuery& query : step.queries) {
    if (shard().vocabulary.empty()) break;
    if (query.row >= scored_rows_) throw Error("a query asks for row {} of {} scored rows", query.row, scored_rows_);
    reply.summaries.push_back(scanner_.scan(device_.logits(query.row), shard().vocabulary.begin, query));
  }
  reply.compute_seconds = seconds_since(start) - (mesh_.traffic() - traffic_before).seconds;
  return reply;
}

void Rank::run_layers() {
  const bool overlap = plan_.shards.size() > 1 && batches_[0].rows.size() > 1;
  if (overlap) pool_.set_chore([this] { keep_links_moving(); });
  const std::unique_ptr<ThreadPool, void (*)(ThreadPool*)> end_chore(&pool_, [](auto* pool) { pool->set_chore({}); });

  for (size_t layer = shard().layers.begin; layer < shard().layers.end; ++layer) {
    for (Batch& batch : batches_) {
      if (batch.rows.empty()) continue;
      await_residual(batch, {Role::AttentionNorm, layer});
      device_.attention(layer, batch);
      exchange_output(batch, {Role::AttentionOut, layer}, Role::FeedForwardNorm);
    }
    for (Batch& batch : batches_) {
      if (batch.rows.empty()) continue;
      await_residual(batch, {Role::FeedForwardNorm, layer});
      device_.feed_forward(layer, batch);
      exchange_output(batch, {Role::Down, layer},
                      layer + 1 < shard().layers.end ? Role::AttentionNorm : Role::OutputNorm);
    }
  }
  finish(exchange_, {Role::OutputNorm});
  exchanging_ = nullptr;
}

/// Starts adding every rank's product with `matrix` to the batch's residual.
void Rank::exchange_output(const Batch& batch, TensorId matrix, Role next_norm) {
  if (batch.rows.empty()) return;
  const size_t cut = sends_early_ && next_norm != Role::OutputNorm ? early_columns(spec_, next_norm) : 0;
  if (cut > 0) early_exchange_.start(device_.project(matrix, {0, cut}), {batch.residual, cut});
  const std::span<const float> partial = device_.project(matrix, {cut, spec_.width});
  exchange_.finish([] { return false; });  // the other half's
  exchange_.start(partial, {batch.residual + cut, partial.size()});
  exchanging_ = &batch;
}

void Rank::await_residual(const Batch& batch, TensorId norm) {
  if (exchanging_ != &batch) return;
  if (sends_early_) {
    finish(early_exchange_, norm);
    device_.start_early(norm, batch);
  }
  finish(exchange_, norm);
}

void Rank::finish(Exchange& exchange, TensorId next_norm) {
  size_t turn = 0;
  exchange.finish([&] { return device_.prefetch(next_norm, turn++); });
}

/// Called between tasks, since socket buffers alone cannot carry a large message while this rank computes.
void Rank::keep_links_moving() {
  if (Clock::now() < next_pump_) return;
  mesh_.pump();
  exchange_.advance();
  next_pump_ = Clock::now() + std::chrono::microseconds(500);
}

void Rank::take_input(const Step& step, std::span<const std::byte> embeddings) {
  const bool first_stage = stage_.begin == 0;
  const WeightType type = first_stage ? spec_.type({Role::Embedding}) : WeightType::F32;
  if (rank_ == 0) send_rows(embeddings, {1, stage_.end});
  const std::span<const std::byte> rows =
      rank_ == 0 ? embeddings
                 : mesh_.receive(first_stage ? 0 : plan_.stage_of(stage_.begin - 1).begin, FrameType::Rows);
  if (rows.size() != step.rows() * row_bytes(type, spec_.width)) {
    throw Error("a step of {} rows came with {} bytes of input", step.rows(), rows.size());
  }
  decode_row(type, rows.data(), residual_of(step));
}

void Rank::send_rows(std::span<const std::byte> rows, Range ranks) {
  for (size_t rank = ranks.begin; rank < ranks.end; ++rank) mesh_.send(rank, FrameType::Rows, rows);
}

void Rank::cut_batches(const Step& step) {
  const size_t rows = step.rows();
  sends_early_ = plan_.sends_early && rows == 1;
  const size_t first_half = stage_.size() > 1 && rows >= kFewestRowsToHalve ? rows / 2 : rows;
  for (size_t half = 0; half < batches_.size(); ++half) {
    batches_[half].rows.clear();
    batches_[half].residual = residual_.data() + half * first_half * spec_.width;
    batches_[half].turns = turns_.data() + half * first_half * spec_.head_size;
  }
  const size_t pairs = spec_.head_size / 2;
  for (const Segment& segment : step.segments) {
    for (size_t row = 0; row < segment.rows; ++row) {
      Batch& batch = batches_[batches_[0].rows.size() < first_half ? 0 : 1];
      const size_t position = segment.position + row;
      float* turns = batch.turns + batch.rows.size() * spec_.head_size;
      for (size_t pair = 0; pair < pairs; ++pair) {
        const double angle = static_cast<double>(position) * spec_.rope_frequencies[pair];
        turns[pair] = static_cast<float>(std::cos(angle));
        turns[pairs + pair] = static_cast<float>(std::sin(angle));
      }
      batch.rows.push_back({&segment, position, batch.rows.size(), row + segment.scored_rows >= segment.rows});
    }
  }
}

void Rank::score(const Step& step) {
  // The last layer left only the scored rows, at the start of each half.
  std::memmove(residual_.data() + batches_[0].rows.size() * spec_.width, batches_[1].residual,
               batches_[1].rows.size() * spec_.width * sizeof(float));
  scored_rows_ = step.scored_rows();
  device_.score(residual_.data(), scored_rows_);
}

}  // namespace dllama
