#include "common/net/exchange.h"

#include <algorithm>

namespace dllama {

bool should_scatter(size_t ranks, size_t message_bytes) {
  // A gigabit link moves about this much in the time of the second hop, and while a node handles one more message.
  constexpr size_t kBytesPerHop = 16 << 10;
  constexpr size_t kBytesPerMessage = 2 << 10;
  const size_t peers = ranks - 1;
  return ranks > 2 && peers * message_bytes * (ranks - 2) / ranks > std::max(kBytesPerHop, peers * kBytesPerMessage);
}

Exchange::Exchange(Mesh& mesh, Range ranks, size_t rank, ExchangeType type, const KernelSet& kernels,
                   size_t most_values)
    : mesh_(mesh),
      ranks_(ranks),
      rank_(rank),
      type_(type),
      codec_(type, kernels),
      encoded_(PartialSumCodec::most_bytes(most_values)),
      sums_(most_values) {}

/// The part of the total that this rank adds up.
std::span<float> Exchange::part_of(size_t rank) const {
  if (!scattering_) return total_;
  const Range part = even_part(total_.size() / kBlock, ranks_.size(), rank - ranks_.begin).times(kBlock);
  return total_.subspan(part.begin, part.size());
}

void Exchange::start(std::span<const float> partial) {
  total_ = {sums_.data(), partial.size()};
  scattering_ = should_scatter(ranks_.size(), PartialSumCodec::usual_bytes(type_, partial.size()));
  phase_ = Phase::Reducing;
  const auto encode_for = [&](size_t rank) {
    const std::span<float> part = part_of(rank);
    return codec_.encode(partial.subspan(part.data() - total_.data(), part.size()), encoded_.data());
  };
  // Each rank starts with its neighbour, so that they do not all fill the same peer's link first.
  for (size_t offset = 1; scattering_ && offset < ranks_.size(); ++offset) {
    const size_t peer = ranks_.begin + (rank_ - ranks_.begin + offset) % ranks_.size();
    mesh_.send(peer, FrameType::PartialSum, encode_for(peer));
  }
  own_message_ = encode_for(rank_);
  if (!scattering_) send_to_all(own_message_);
}

void Exchange::advance() {
  if (phase_ == Phase::Reducing && all_arrived()) reduce();
  if (phase_ == Phase::Gathering && all_arrived()) gather();
}

std::span<const float> Exchange::finish(FunctionRef<bool()> idle) {
  while (phase_ != Phase::Done) {
    mesh_.wait([this] { return all_arrived(); }, idle);
    advance();
  }
  return total_;
}

bool Exchange::all_arrived() {
  bool all = true;
  for (size_t rank = ranks_.begin; rank < ranks_.end; ++rank) all &= rank == rank_ || mesh_.has_frame(rank);
  return all;
}

void Exchange::reduce() {
  const std::span<float> sums = part_of(rank_);
  replace_from(ranks_.begin, sums);
  for (size_t rank = ranks_.begin + 1; rank < ranks_.end; ++rank) add_from(rank, sums);
  phase_ = scattering_ ? Phase::Gathering : Phase::Done;
  if (ranks_.size() == 2) return;
  own_message_ = codec_.encode(sums, encoded_.data());
  scattering_ ? send_to_all(own_message_) : replace_from(rank_, sums);
}

void Exchange::gather() {
  for (size_t rank = ranks_.begin; rank < ranks_.end; ++rank) replace_from(rank, part_of(rank));
  phase_ = Phase::Done;
}

void Exchange::replace_from(size_t rank, std::span<float> sums) {
  std::ranges::fill(sums, 0.0F);
  add_from(rank, sums);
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
