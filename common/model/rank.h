#pragma once

#include <memory>
#include <optional>
#include <span>

#include "common/model/device.h"
#include "common/model/local_node.h"
#include "common/net/exchange.h"

namespace dllama {

/// A smaller step stays whole: a second pass over the weights would cost more than the overlap saves.
inline constexpr size_t kFewestRowsToHalve = 24;

/// The forward pass over one shard. The root and every worker run this same code; one machine is a cluster of one.
class Rank {
 public:
  Rank(ModelSpec spec, Plan plan, size_t rank, Mesh& mesh, LocalNode& node);

  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }

  /// As Device::load.
  void load(const Slice& piece, const StoredRows& rows);

  /// The step must be valid. The root gives each row's embedding; the other ranks receive their rows.
  Reply run(const Step& step, std::span<const std::byte> embeddings = {});
  /// The latest step's rows, on a rank that does not score them.
  [[nodiscard]] std::span<const float> residual() const { return pass_.residual; }

 private:
  /// Consecutive layers on one device.
  struct Stretch {
    Range layers;
    std::unique_ptr<Device> device;
  };

  /// An exchange, and where its total belongs once it is there.
  struct Transfer {
    Exchange exchange;
    const Batch* batch = nullptr;
    TensorId matrix{};
    Range columns;
  };

  [[nodiscard]] const Shard& shard() const { return plan_.shards[rank_]; }
  void take_input(const Step& step, std::span<const std::byte> embeddings);
  void send_rows(std::span<const std::byte> rows, Range ranks);
  void cut_halves(const Step& step);
  void warm_up_gpu();
  void run_devices();
  void run_stretch(const Stretch& stretch);
  void run_layers(Device& device, Range layers);
  void add_output(Device& device, const Batch& batch, TensorId matrix);
  void await_residual(Device& device, const Batch& batch, TensorId norm);
  void finish(Device& device, Transfer& transfer, std::optional<TensorId> next_norm);
  void keep_links_moving();
  [[nodiscard]] uint64_t hash_residual() const;

  ModelSpec spec_;
  Plan plan_;
  size_t rank_;
  Range stage_;
  Mesh& mesh_;
  ThreadPool& pool_;
  std::vector<Stretch> stretches_;
  LogitScanner scanner_;
  Transfer early_;
  Transfer late_;
  Buffer<float> residual_;
  Buffer<float> turns_;
  Pass pass_;
  bool sends_early_ = false;
  Clock::time_point next_pump_;
  size_t scored_rows_ = 0;
};

}  // namespace dllama
