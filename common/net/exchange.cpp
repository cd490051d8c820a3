#include "common/net/exchange.h"

#include <algorithm>

namespace dllama {

bool should_scatter(size_t ranks, size_t message_bytes) {
  // A gigabit link moves about this much in the time of the second hop.
  constexpr size_t kBytesPerHop = 16 << 10;
  return ranks > 2 && (ranks - 1) * message_bytes * (ranks - 2) / ranks > kBytesPerHop;
}

Exchange::Exchange(Mesh& mesh, Range ranks, size_t rank, ExchangeType type, const KernelSet& kernels,
                   size_t most_values)
    : mesh_(mesh),
      ranks_(ranks),
      rank_(rank),
      type_(type),
      kernels_(kernels),
      codec_(type, kernels),
      encoded_(PartialSumCodec::most_bytes(most_values)),
      sums_(most_values) {}

/// The part of the residual whose sums that rank adds up.
std::span<float> Exchange::part_of(size_t rank) const {
  if (!scattering_) return residual_;
  const Range part = even_part(residual_.size() / kBlock, ranks_.size(), rank - ranks_.begin).times(kBlock);
  return residual_.subspan(part.begin, part.size());
}

void Exchange::start(std::span<const float> partial, std::span<float> residual) {
  if (ranks_.size() == 1) return kernels_.blend(residual.data(), 1.0F, partial.data(), 1.0F, residual.size());
  residual_ = residual;
  scattering_ = should_scatter(ranks_.size(), PartialSumCodec::usual_bytes(type_, partial.size()));
  phase_ = Phase::Reducing;
  const auto encode_for = [&](size_t rank) {
    const std::span<float> part = part_of(rank);
    return codec_.encode(partial.subspan(part.data() - residual.data(), part.size()), encoded_.data());
  };
  // Each rank starts with its neighbour, so that they do not all fill the same peer's link first.
  for (size_t offset = 1; scattering_ && offset < ranks_.size(); ++offset) {
    const size_t peer = ranks_.begin + (rank_ - ranks_.begin + offset) % ranks_.size();
    mesh_.send(peer, FrameType::PartialSum, encode_for(peer));
  }
  own_message_ = encode_for(rank_);
  if (!scattering_) send_to_all(own_message_);
}

bool Exchange::advance() {
  if (phase_ == Phase::Reducing && all_arrived()) reduce();
  if (phase_ == Phase::Gathering && all_arrived()) gather();
  return phase_ == Phase::Done;
}

void Exchange::finish(FunctionRef<bool()> idle) {
  while (phase_ != Phase::Done) {
    mesh_.wait([this] { return all_arrived(); }, idle);
    advance();
  }
}

bool Exchange::all_arrived() {
  bool all = true;
  for (size_t rank = ranks_.begin; rank < ranks_.end; ++rank) all &= rank == rank_ || mesh_.has_frame(rank);
  return all;
}

void Exchange::reduce() {
  const std::span sums(sums_.data(), part_of(rank_).size());
  std::fill(sums.begin(), sums.end(), 0.0F);
  for (size_t rank = ranks_.begin; rank < ranks_.end; ++rank) add_from(rank, sums);
  phase_ = scattering_ ? Phase::Gathering : Phase::Done;
  if (ranks_.size() == 2) return kernels_.blend(residual_.data(), 1.0F, sums.data(), 1.0F, sums.size());
  own_message_ = codec_.encode(sums, encoded_.data());
  if (scattering_) return send_to_all(own_message_);
  add_from(rank_, residual_);
}

void Exchange::gather() {
  for (size_t rank = ranks_.begin; rank < ranks_.end; ++rank) add_from(rank, part_of(rank));
  phase_ = Phase::Done;
}

void Exchange::add_from(size_t rank, std::span<float> sums) {
  if (!codec_.add(rank == rank_ ? own_message_ : mesh_.receive(rank, FrameType::PartialSum), sums)) {
    throw LinkError("{} sent a damaged partial sum", mesh_.name(rank));
  }
}

void Exchange::send_to_all(std::span<const std::byte> message) {
  for (size_t rank = ranks_.begin; rank < ranks_.end; ++rank) {
    if (rank != rank_) mesh_.send(rank, FrameType::PartialSum, message);
  }
}

}  // namespace dllama
