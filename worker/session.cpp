#include "worker/session.h"

#include <algorithm>
#include <numeric>

#include "common/model/footprint.h"
#include "common/model/messages.h"
#include "common/model/rank.h"
#include "common/model/speed.h"
#include "common/net/control.h"
#include "common/system/report.h"

namespace dllama {
namespace {

constexpr size_t kRoot = 0;

class Session {
 public:
  Session(const Caller& root, Mesh& mesh, Reception& reception, LocalNode& node, ShardCache& cache)
      : root_(root), mesh_(mesh), reception_(reception), node_(node), cache_(cache) {}

  [[noreturn]] void run() {
    const proto::Setup setup = answer_survey();
    const ModelSpec spec = spec_from(setup);
    const Plan plan = plan_from(setup, spec);
    const size_t own_rank = setup.rank();
    if (own_rank == kRoot || own_rank >= plan.shards.size() || setup.peers_size() != setup.shards_size()) {
      throw Error("the plan has no place for this worker");
    }
    check_memory(spec, plan.shards[own_rank], plan.kv_pages);
    link_peers(setup);
    Rank rank(spec, plan, own_rank, mesh_, node_);
    load(slices_of(spec, plan.shards[own_rank]), rank);
    for (;;) {
      const Step step = step_from(receive_message<proto::Step>(mesh_, kRoot, FrameType::Step), spec, plan);
      send_message(mesh_, kRoot, FrameType::Reply, to_message(rank.run(step)));
    }
  }

 private:
  void check_memory(const ModelSpec& spec, const Shard& shard, size_t kv_pages) const {
    const auto check = [](uint64_t needed, uint64_t free, const char* where) {
      if (needed > free)
        throw Error("its share needs {}{} and it has {} free", format_bytes(needed), where, format_bytes(free));
    };
    const NodeInfo node = node_.info();
    check(memory_needed(spec, shard, kv_pages), node.free_memory, "");
    // Since the plan was made, timing the GPU may have taken some of what is kept for the driver.
    const uint64_t taken = node_.has_gpu() ? kGpuDriverBytes / 2 : 0;
    check(gpu_memory_needed(spec, shard, kv_pages), node.free_gpu_memory + taken, " on a GPU");
  }

  /// Takes part in measurements until the job comes.
  proto::Setup answer_survey() {
    for (;;) {
      const Frame frame = mesh_.receive(kRoot);
      if (frame.type == FrameType::Setup) return parse_message<proto::Setup>(frame.payload, mesh_.name(kRoot));
      if (frame.type == FrameType::Ping) {
        mesh_.send(kRoot, FrameType::Ping, {});
      } else if (frame.type == FrameType::Measure) {
        const NodeSpeed speed = measure_speed(node_);
        const NodeSpeed gpu_speed = measure_gpu_speed(node_);
        proto::Speed message;
        message.set_stream_bytes_per_second(speed.stream_bytes_per_second);
        message.set_products_per_second(speed.products_per_second);
        message.set_gpu_stream_bytes_per_second(gpu_speed.stream_bytes_per_second);
        message.set_gpu_products_per_second(gpu_speed.products_per_second);
        send_message(mesh_, kRoot, FrameType::Speed, message);
      } else {
        throw LinkError("{} sent a message out of turn", mesh_.name(kRoot));
      }
    }
  }

  /// Each worker calls those before it, and is called by those after it.
  void link_peers(const proto::Setup& setup) {
    const auto name_of = [&](size_t rank) { return "worker " + setup.peers(static_cast<int>(rank)).name(); };
    const auto check_key = [&](size_t rank, const std::string& key) {
      if (key != setup.peers(static_cast<int>(rank)).key())
        throw LinkError("{} has another key than the root saw", name_of(rank));
    };
    for (size_t rank = 1; rank < setup.rank(); ++rank) {
      const proto::Peer& peer = setup.peers(static_cast<int>(rank));
      // What the root reaches on loopback is on the root's machine.
      const bool beside_root = is_loopback(peer.host()) && !is_loopback(root_.address.host);
      const Address address{beside_root ? root_.address.host : peer.host(), static_cast<uint16_t>(peer.port())};
      const Greeting greeting{root_.greeting.session, setup.rank(), root_.greeting.emulation};
      mesh_.add(rank, call_worker(address, name_of(rank), reception_.identity(), greeting, kHandshakeLimit,
                                  [&](const std::string& key) { check_key(rank, key); })
                          .channel);
    }
    std::vector<size_t> awaited(setup.peers_size() - setup.rank() - 1);
    std::ranges::iota(awaited, setup.rank() + 1);
    for (const Clock::time_point deadline = Clock::now() + kSilenceLimit; !awaited.empty();) {
      std::optional<Caller> peer = reception_.next_peer(Clock::now() + std::chrono::milliseconds(100));
      if (peer && std::erase(awaited, peer->greeting.from_rank) > 0) {
        check_key(peer->greeting.from_rank, peer->key);
        peer->channel->rename(name_of(peer->greeting.from_rank));
        mesh_.add(peer->greeting.from_rank, std::move(peer->channel));
      }
      mesh_.pump();
      if (!peer && Clock::now() > deadline) throw LinkError("{} did not call this worker", name_of(awaited[0]));
    }
  }

  void load(const std::vector<Slice>& slices, Rank& rank) {
    const auto offer = receive_message<proto::Offer>(mesh_, kRoot, FrameType::Offer);
    const std::vector<std::string> keys(offer.keys().begin(), offer.keys().end());
    const auto is_key = [](const std::string& key) { return key.size() == ShardCache::kKeyBytes; };
    if (!keys.empty() && (keys.size() != slices.size() || !std::ranges::all_of(keys, is_key))) {
      throw LinkError("{} sent keys that do not fit the shard", mesh_.name(kRoot));
    }
    const auto store = [&](const Slice& piece, const StoredRows& rows) { rank.load(piece, rows); };
    const std::vector<size_t> missing = cache_.load(slices, keys, store, node_.pool());
    proto::Wanted wanted;
    uint64_t entry_bytes = 0;
    for (const size_t index : missing) {
      wanted.add_slices(index);
      entry_bytes += ShardCache::entry_bytes(slices[index]);
    }
    send_message(mesh_, kRoot, FrameType::Wanted, wanted);
    if (!keys.empty()) cache_.make_room(entry_bytes, keys);
    for (const size_t index : missing) {
      receive_slice(slices[index], rank,
                    keys.empty() ? ShardCache::Writer() : cache_.write(slices[index], keys[index]));
    }
    mesh_.send(kRoot, FrameType::Ready, {});
    notice("Ready: {} of {} slices came from the cache", slices.size() - missing.size(), slices.size());
  }

  void receive_slice(const Slice& slice, Rank& rank, ShardCache::Writer writer) {
    for (const Slice& piece : slice.pieces()) {
      const std::span<const std::byte> bytes = mesh_.receive(kRoot, FrameType::Weights);
      if (bytes.size() != piece.bytes()) throw LinkError("{} sent weights of the wrong size", mesh_.name(kRoot));
      rank.load(piece, {bytes.data(), piece.row_size(), piece.rows.size()});
      writer.add(bytes);
    }
  }

  const Caller& root_;
  Mesh& mesh_;
  Reception& reception_;
  LocalNode& node_;
  ShardCache& cache_;
};

}  // namespace

std::string serve_root(Caller root, Reception& reception, LocalNode& node, ShardCache& cache) {
  Mesh mesh;
  try {
    root.channel->rename("the root");
    mesh.add(kRoot, std::move(root.channel));
    Session(root, mesh, reception, node, cache).run();
  } catch (const std::exception& failure) {
    mesh.send_error(failure.what());
    return failure.what();
  }
}

}  // namespace dllama
