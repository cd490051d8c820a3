#include <cstring>
#include <future>

#include "tests/common/net/linked_pair.h"
#include "tests/support/errors.h"
#include "tests/support/numbers.h"
#include "tests/support/process.h"

namespace dllama {
namespace {

TEST(Addresses, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_address("pi.local"), (Address{"pi.local", 9990}));
  EXPECT_EQ(parse_address("host:9991"), (Address{"host", 9991}));
  EXPECT_EQ(parse_address("::1"), (Address{"::1", 9990}));
  EXPECT_EQ(parse_address("[::1]"), (Address{"::1", 9990}));
  EXPECT_EQ(parse_address("[::1]:7").text(), "[::1]:7");
  EXPECT_EQ(parse_address("tcp://Pi-4.local:7"), (Address{"pi-4.local", 7}));
  EXPECT_EQ(parse_address("http://10.0.0.2/", 80), (Address{"10.0.0.2", 80}));
  EXPECT_EQ(parse_address("[FE80::1%enP1s0]:7"), (Address{"fe80::1%enP1s0", 7}));
  EXPECT_EQ(parse_address("fe80::1%eth0"), (Address{"fe80::1%eth0", 9990}));
}

TEST(Addresses, ThatAreMistypedAreRefusedWithTheCause) {
  for (const auto& [texts, cause] : std::vector<std::pair<Words, std::string>>{
           {{"host:", "host:0", "host:70000", "host:12x"}, "needs a port"},
           {{":9990", "[::1", "pi@host", "'host'", "#", "https://host", "http://host:1/v1", "10.0.0.2/24"},
            "should look like"},
           {{"9990"}, "a port follows a colon"},
           {{"10.0.2", "10.0.0.010", "10.0.0.256", "10.0.0.2.9990"}, "four numbers"},
           {{"host::9990", "fd00:1:2:3:4:5:6:7:9990"}, "not an IPv6 address"},
           {{"fe80::1", "[fe80::1]:7"}, "fe80::1%eth0"}}) {
    for (const std::string& text : texts) EXPECT_TRUE(holds(error_of([&] { parse_address(text); }), cause)) << text;
  }
}

TEST(Links, CarryLargeFramesBothWaysAtOnce) {
  for (const std::optional<LinkSpeed> emulation : {std::optional<LinkSpeed>(), std::optional(LinkSpeed{1e-4, 1e10})}) {
    std::array<Mesh, 2> meshes;
    connect_all(meshes, emulation);
    const std::vector<float> values = normal_values(3'000'000, 1);
    const auto swap_frames = [&](size_t rank) {
      bool intact = true;
      const std::array<size_t, 4> sizes{0, 11'999'999, 3, 5'000'001};
      for (const size_t size : sizes)
        meshes[rank].send(1 - rank, FrameType::Rows, std::as_bytes(std::span(values)).first(size));
      for (const size_t size : sizes) {
        const std::span<const std::byte> frame = meshes[rank].receive(1 - rank, FrameType::Rows);
        intact &= frame.size() == size && std::memcmp(frame.data(), values.data(), size) == 0;
      }
      meshes[rank].wait([&] { return meshes[rank].has_room(1 - rank, 0); });
      return intact;
    };
    std::future<bool> other = std::async(std::launch::async, swap_frames, 1);
    EXPECT_TRUE(swap_frames(0));
    EXPECT_TRUE(other.get());
  }
}

TEST(Links, EmulationNeverDeliversEarly) {
  std::array<Mesh, 2> meshes;
  connect_all(meshes, LinkSpeed{0.02, 1e6});
  const Clock::time_point start = Clock::now();
  meshes[0].send(1, FrameType::Rows, std::vector<std::byte>(30'000));
  EXPECT_EQ(meshes[1].receive(0, FrameType::Rows).size(), 30'000);
  EXPECT_GE(seconds_since(start), 0.05);
}

TEST(Links, FailuresNameThePeer) {
  std::array<Mesh, 2> meshes;
  connect_all(meshes);
  meshes[1].send(0, FrameType::Ready, {});
  meshes[1].send_error("out of memory");
  EXPECT_EQ(error_of([&] { meshes[0].receive(1, FrameType::Reply); }), "rank 1 sent a message out of turn");
  EXPECT_EQ(error_of([&] { meshes[0].receive(1); }), "rank 1: out of memory");
}

}  // namespace
}  // namespace dllama
