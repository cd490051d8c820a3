#pragma once

#include <span>
#include <vector>

#include "common/net/mesh.h"
#include "common/net/partial_sums.h"
#include "common/system/memory.h"
#include "kernels/range.h"

namespace dllama {

/// Whether `ranks` ranks add up messages of that size by reduce-scatter and all-gather, rather than all-to-all.
///
///                                  hops   bytes that a rank sends
///   all-to-all                      1     (ranks - 1) * size
///   reduce-scatter and all-gather   2     (ranks - 1) * size * 2 / ranks
bool should_scatter(size_t ranks, size_t message_bytes);

/// Gives each of a stage's ranks the total of all their partial sums.
///
/// Sums are added in rank order, one's own rounded as the peers see it. Above two ranks the total is rounded once more,
/// so both algorithms give the same bits and a result does not depend on the size of its batch.
class Exchange {
 public:
  Exchange(Mesh& mesh, Range ranks, size_t rank, ExchangeType type, const KernelSet& kernels, size_t most_values);

  /// Sends `partial`, which may be overwritten at once. The previous exchange must be finished.
  void start(std::span<const float> partial);
  /// Does what can be done without waiting.
  void advance();
  /// Waits for the total, which is valid until the next start; `idle` is as in Mesh::wait.
  std::span<const float> finish(FunctionRef<bool()> idle);

 private:
  enum class Phase : uint8_t { Done, Reducing, Gathering };

  [[nodiscard]] std::span<float> part_of(size_t rank) const;
  bool all_arrived();
  void reduce();
  void gather();
  void replace_from(size_t rank, std::span<float> sums);
  void add_from(size_t rank, std::span<float> sums);
  void send_to_all(std::span<const std::byte> message);

  Mesh& mesh_;
  Range ranks_;
  size_t rank_;
  ExchangeType type_;
  PartialSumCodec codec_;
  Buffer<std::byte> encoded_;
  Buffer<float> sums_;

  Phase phase_ = Phase::Done;
  bool scattering_ = false;
  std::span<float> total_;
  std::span<const std::byte> own_message_;
};

}  // namespace dllama
