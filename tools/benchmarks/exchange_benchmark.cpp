// Times dllama's exchange and MPI's all-reduce in turns, between the same processes and over the same links.
//
//   mpirun --mca pml ob1 --mca btl tcp,self -np 2 exchange_benchmark HOST0 HOST1
//
// Each rank listens on its own host from the list.
#include <mpi.h>

#include <algorithm>
#include <functional>
#include <random>

#include "common/net/exchange.h"
#include "common/net/tcp.h"
#include "kernels/cpu/dispatch.h"

namespace dllama {
namespace {

constexpr size_t kWidth = 4096;
constexpr size_t kMostRows = 128;
constexpr auto kPatience = std::chrono::seconds(5);

void connect_ranks(Mesh& mesh, size_t rank, std::span<char*> hosts) {
  Listener listener({hosts[rank], 0});
  std::vector<uint16_t> ports(hosts.size(), listener.address().port);
  MPI_Allgather(MPI_IN_PLACE, 1, MPI_UINT16_T, ports.data(), 1, MPI_UINT16_T, MPI_COMM_WORLD);
  const auto add = [&](size_t peer, Connection connection) {
    if (!connection.link) throw Error("rank {} did not call", peer);
    auto channel = std::make_unique<Channel>(std::move(connection.link), hosts[peer]);
    channel->end_handshake({});
    mesh.add(peer, std::move(channel));
  };
  for (size_t caller = 1; caller < hosts.size(); ++caller) {
    for (size_t peer = 0; rank == caller && peer < caller; ++peer)
      add(peer, connect_tcp({hosts[peer], ports[peer]}, kPatience));
    if (rank < caller) {
      pollfd request{listener.descriptor(), POLLIN, 0};
      sleep_on({&request, 1}, Clock::now() + kPatience);
      add(caller, listener.accept());
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

void compare(size_t rank, std::span<char*> hosts) {
  Mesh mesh;
  connect_ranks(mesh, rank, hosts);
  std::vector<float> partial(kMostRows * kWidth);
  std::vector<float> sums(partial.size());
  std::mt19937 random(rank);
  std::normal_distribution<float> normal;
  std::ranges::generate(partial, [&] { return normal(random); });
  const KernelSet& kernels = *usable_kernel_sets()[0];
  Exchange q80(mesh, {0, hosts.size()}, rank, ExchangeType::Q80, kernels, partial.size());
  Exchange f32(mesh, {0, hosts.size()}, rank, ExchangeType::F32, kernels, partial.size());

  if (rank == 0)
    fmt::print("Median microseconds for rows of {} values\nrows  dllama q80  dllama f32     MPI f32\n", kWidth);
  for (const size_t rows : {size_t{1}, size_t{8}, kMostRows}) {
    const size_t count = rows * kWidth;
    const auto exchange_with = [&](Exchange& exchange) {
      exchange.start({partial.data(), count});
      exchange.finish([] { return false; });
      for (size_t peer = 0; peer < hosts.size(); ++peer)
        mesh.wait([&] { return peer == rank || mesh.has_room(peer, 0); });
    };
    const std::array<std::function<void()>, 3> ways{
        [&] { exchange_with(q80); }, [&] { exchange_with(f32); },
        [&] {
          MPI_Allreduce(partial.data(), sums.data(), static_cast<int>(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        }};
    const size_t repeats = 4 + 200 / rows;
    std::array<std::vector<double>, 3> times;
    for (size_t turn = 0; turn < 9 * ways.size(); ++turn) {
      MPI_Barrier(MPI_COMM_WORLD);
      const Clock::time_point start = Clock::now();
      for (size_t repeat = 0; repeat < repeats; ++repeat) ways[turn % ways.size()]();
      times[turn % ways.size()].push_back(1e6 * seconds_since(start) / static_cast<double>(repeats));
    }
    for (std::vector<double>& list : times) std::ranges::sort(list);
    if (rank == 0) fmt::print("{:4} {:11.0f} {:11.0f} {:11.0f}\n", rows, times[0][4], times[1][4], times[2][4]);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace
}  // namespace dllama

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc != ranks + 1) throw dllama::UsageError("give one host for each of the {} ranks", ranks);
  dllama::compare(rank, {argv + 1, argv + argc});
  return MPI_Finalize();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "exchange_benchmark: %s\n", failure.what());
  return 1;
}
