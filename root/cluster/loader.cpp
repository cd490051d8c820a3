#include "root/cluster/loader.h"

#include <xxhash.h>

#include <algorithm>
#include <optional>

#include "common/model/messages.h"
#include "common/net/control.h"
#include "common/system/report.h"

namespace dllama {
namespace {

/// A link is fed while it has less than this waiting.
constexpr size_t kBacklog = 1 << 20;
/// How much of its own loading each of the root's threads does before the links are fed again.
constexpr size_t kPiecesPerTurn = 8;

std::vector<Slice> pieces_of(const std::vector<Slice>& slices) {
  std::vector<Slice> pieces;
  for (const Slice& slice : slices) {
    const std::vector<Slice> more = slice.pieces();
    pieces.insert(pieces.end(), more.begin(), more.end());
  }
  return pieces;
}

/// Hashes the slice as stored, with all else that decides the bytes to be sent, so nothing is converted to find it.
std::string content_key(const Model& model, const Slice& slice) {
  const WeightType stored_type = model.tensor(slice.id).type;
  const std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state(XXH3_createState(), XXH3_freeState);
  const std::string form =
      fmt::format("{} {} {} {} {} {}", info(stored_type).name, info(slice.type).name, slice.experts, slice.rows.size(),
                  slice.columns.size(), slice.columns.begin % info(stored_type).unit_columns);
  XXH3_128bits_reset(state.get());
  XXH3_128bits_update(state.get(), form.data(), form.size());
  const size_t size = stored_bytes(stored_type, slice.columns).size();
  for (Slice matrix = slice; matrix.id.expert < slice.experts; ++matrix.id.expert) {
    const StoredRows rows = model.stored_rows(matrix);
    if (size == rows.stride) XXH3_128bits_update(state.get(), rows.data, rows.count * size);
    for (size_t row = 0; size != rows.stride && row < rows.count; ++row) {
      const std::byte* start = rows.data + row * rows.stride;
      for (size_t offset = 0; offset < size; offset += 64) __builtin_prefetch(start + 2 * rows.stride + offset);
      XXH3_128bits_update(state.get(), start, size);
    }
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return {reinterpret_cast<const char*>(&hash), sizeof hash};
}

class Loader {
 public:
  Loader(Nodes& nodes, const Model& model, Rank& root)
      : nodes_(nodes),
        mesh_(nodes.mesh()),
        pool_(nodes.local().pool()),
        model_(model),
        root_(root),
        own_pieces_(pieces_of(slices_of(model.spec, root.plan().shards[0]))),
        buffers_(pool_.size()) {}

  std::vector<uint64_t> load() {
    send_setups();
    for (Feed& feed : feeds_) send_offer(feed);
    for (;;) {
      for (Feed& feed : feeds_) serve(feed);
      const bool feeding = std::ranges::any_of(feeds_, [](const Feed& feed) { return !feed.is_done(); });
      if (own_done_ < own_pieces_.size()) {
        mesh_.pump();
        load_own(feeds_.empty() ? own_pieces_.size() : (feeding ? 1 : 8) * kPiecesPerTurn * pool_.size());
      } else if (feeding) {
        mesh_.wait([&] {
          return std::count_if(feeds_.begin(), feeds_.end(), [&](Feed& feed) { return can_serve(feed); }) > 0;
        });
      } else {
        break;
      }
    }
    std::vector<uint64_t> sent{0};
    for (const Feed& feed : feeds_) {
      mesh_.receive(feed.rank, FrameType::Ready);
      sent.push_back(feed.sent_bytes);
    }
    return sent;
  }

 private:
  struct Feed {
    size_t rank;
    std::vector<Slice> slices;
    /// Known once the worker has said what it lacks.
    std::optional<std::vector<Slice>> pieces;
    size_t sent_pieces = 0;
    uint64_t sent_bytes = 0;
    size_t bar = 0;

    [[nodiscard]] bool is_done() const { return pieces && sent_pieces == pieces->size(); }
  };

  void send_setups() {
    proto::Setup setup = to_message(model_.spec, root_.plan());
    for (const Node& node : nodes_.list()) {
      proto::Peer& peer = *setup.add_peers();
      peer.set_name(printable(node.name));
      peer.set_host(node.address.host);
      peer.set_port(node.address.port);
      peer.set_key(node.key);
    }
    for (size_t rank = 1; rank < nodes_.size(); ++rank) {
      setup.set_rank(rank);
      send_message(mesh_, rank, FrameType::Setup, setup);
      feeds_.push_back({rank, slices_of(model_.spec, root_.plan().shards[rank])});
    }
  }

  void send_offer(const Feed& feed) {
    std::vector<std::string> keys(model_.worth_caching && nodes_.list()[feed.rank].info.has_cache ? feed.slices.size()
                                                                                                  : 0);
    pool_.run(keys.size(),
              [&](size_t index, size_t /*thread*/) { keys[index] = content_key(model_, feed.slices[index]); });
    proto::Offer offer;
    for (const std::string& key : keys) offer.add_keys(key);
    send_message(mesh_, feed.rank, FrameType::Offer, offer);
  }

  bool can_serve(const Feed& feed) {
    return !feed.is_done() && (feed.pieces ? mesh_.has_room(feed.rank, kBacklog) : mesh_.has_frame(feed.rank));
  }

  void serve(Feed& feed) {
    for (size_t turn = 0; turn < kPiecesPerTurn && can_serve(feed); ++turn) {
      feed.pieces ? send_piece(feed, (*feed.pieces)[feed.sent_pieces++]) : receive_wanted(feed);
    }
  }

  void receive_wanted(Feed& feed) {
    const auto message = receive_message<proto::Wanted>(mesh_, feed.rank, FrameType::Wanted);
    std::vector<Slice> wanted;
    uint64_t bytes = 0;
    for (const uint32_t index : message.slices()) {
      if (index >= feed.slices.size() || wanted.size() == feed.slices.size()) {
        throw LinkError("{} asked for a slice that is not its own", mesh_.name(feed.rank));
      }
      wanted.push_back(feed.slices[index]);
      bytes += wanted.back().bytes();
    }
    feed.pieces = pieces_of(wanted);
    if (bytes > 0) feed.bar = progress_.add(nodes_.list()[feed.rank].name, bytes);
  }

  void send_piece(Feed& feed, const Slice& piece) {
    std::vector<std::byte>& buffer = buffers_[0];
    buffer.resize(piece.bytes());
    const size_t parts = is_converted(piece) ? pool_.size() : 1;
    pool_.run(parts, [&](size_t index, size_t /*thread*/) {
      const Range rows = even_part(piece.rows.size(), parts, index);
      model_.copy_rows(
          {piece.id, piece.type, {piece.rows.begin + rows.begin, piece.rows.begin + rows.end}, piece.columns},
          buffer.data() + rows.begin * piece.row_size());
    });
    mesh_.send(feed.rank, FrameType::Weights, buffer);
    progress_.update(feed.bar, feed.sent_bytes += buffer.size());
  }

  void load_own(size_t most_pieces) {
    const size_t count = std::min(most_pieces, own_pieces_.size() - own_done_);
    pool_.run(count, [&](size_t index, size_t thread) {
      const Slice& piece = own_pieces_[own_done_ + index];
      if (!is_converted(piece)) return root_.load(piece, model_.stored_rows(piece));
      buffers_[thread].resize(piece.bytes());
      model_.copy_rows(piece, buffers_[thread].data());
      root_.load(piece, {buffers_[thread].data(), piece.row_size(), piece.rows.size()});
    });
    own_done_ += count;
  }

  [[nodiscard]] bool is_converted(const Slice& slice) const { return model_.tensor(slice.id).type != slice.type; }

  Nodes& nodes_;
  Mesh& mesh_;
  ThreadPool& pool_;
  const Model& model_;
  Rank& root_;
  std::vector<Slice> own_pieces_;
  size_t own_done_ = 0;
  std::vector<Feed> feeds_;
  std::vector<std::vector<std::byte>> buffers_;
  ProgressBars progress_;
};

}  // namespace

std::vector<uint64_t> load_shards(Nodes& nodes, const Model& model, Rank& root) {
  return Loader(nodes, model, root).load();
}

}  // namespace dllama
