// Keys, pairing and encryption. Each name in these tests is a machine, with a state folder of its own.
#include <fstream>

#include "common/net/control.h"
#include "common/net/handshake.h"
#include "common/net/tcp.h"
#include "tests/common/net/linked_pair.h"
#include "tests/support/commands.h"
#include "worker/trusted_roots.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

class Trust : public WithModelFile {
 protected:
  [[nodiscard]] Words machine(const std::string& name) const { return {"XDG_STATE_HOME=" + folder_ / name}; }
  [[nodiscard]] std::string key_of(const std::string& name) const { return json_of({"info"}, machine(name))["key"]; }

  /// The last line of a root's error, or nothing if its run succeeds.
  [[nodiscard]] std::string error_from(const std::string& root) const {
    const Outcome outcome = run_dllama(inference() + workers_.flags() + Words{"--split", "even"}, machine(root));
    return outcome.status == 0 ? "" : outcome.last_error_line();
  }

  Workers workers_{0};
};

TEST_F(Trust, AWorkerPairsWithItsFirstRootAndTheRefusalsCommandAdmitsAnother) {
  workers_.add({}, machine("worker"));
  EXPECT_EQ(error_from("worker"), "");  // its own key does not use up the pairing
  EXPECT_EQ(error_from("first"), "");
  EXPECT_TRUE(
      holds(error_from("second"), "paired with another root; on that worker, run: dllama trust " + key_of("second")));
  EXPECT_EQ(run_dllama({"trust", key_of("second")}, machine("worker")).status, 0);
  EXPECT_EQ(error_from("second"), "");
  EXPECT_EQ(run_dllama({"forget", key_of("first")}, machine("worker")).status, 0);
  EXPECT_TRUE(holds(error_from("first"), "paired with another root"));
  EXPECT_EQ(error_from("worker"), "");
}

TEST_F(Trust, NamedRootsLeaveNoWindowForPairing) {
  workers_.add({"--trust", key_of("named")}, machine("worker"));
  EXPECT_TRUE(holds(error_from("stranger"), "--trust " + key_of("stranger")));
  EXPECT_EQ(error_from("named"), "");
}

TEST_F(Trust, ARootNoticesAWorkersNewKey) {
  workers_.add({}, machine("worker"));
  EXPECT_EQ(error_from("root"), "");
  workers_.restart(0, machine("impostor"));
  const std::string address = workers_.addresses()[0].text();
  EXPECT_TRUE(holds(error_from("root"), "has a new key, " + key_of("impostor")));
  EXPECT_FALSE(fs::exists(folder_ / "impostor/dllama/roots"));  // it was told nothing
  EXPECT_EQ(run_dllama({"forget", address}, machine("root")).status, 0);
  EXPECT_EQ(error_from("root"), "");
}

TEST_F(Trust, TheRootVouchesForWorkersThatHaveNeverMet) {
  for (const char* name : {"a", "b", "c"}) workers_.add({}, machine(name));
  EXPECT_EQ(error_from("root"), "");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "a/dllama/roots"), {}), 1);
}

TEST_F(Trust, AKeyIsItsOwnersAloneAndIsNeverReplaced) {
  const std::string key = key_of("m");
  const std::string path = folder_ / "m/dllama/key.pem";
  EXPECT_EQ(key_of("m"), key);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  fs::permissions(path, fs::perms::others_read, fs::perm_options::add);
  EXPECT_TRUE(holds(run_dllama({"info"}, machine("m")).err, "chmod 600"));
  fs::permissions(path, fs::perms::others_read, fs::perm_options::remove);
  std::ofstream(path) << "damaged";
  EXPECT_TRUE(holds(run_dllama({"info"}, machine("m")).err, "key is damaged"));
  EXPECT_EQ(read_file(path), "damaged");
}

/// No packet is sent here: the policy is given the addresses as text.
TEST_F(Trust, OnlyLocalAddressesMayPair) {
  for (const char* host : {"127.0.0.1", "::1", "10.1.2.3", "172.31.0.1", "192.168.1.9", "100.127.0.1", "169.254.3.3",
                           "fd12::1", "fe80::1"}) {
    EXPECT_TRUE(is_on_local_network(host)) << host;
  }
  for (const char* host : {"203.0.113.7", "172.32.0.1", "100.128.0.1", "2001:db8::1", "name"})
    EXPECT_FALSE(is_on_local_network(host)) << host;
  EXPECT_TRUE(
      holds(error_of([] { RootPolicy{}.admit(std::string(40, 'a'), "203.0.113.7"); }), "only on its local network"));
}

TEST_F(Trust, AWorkerAnswersNothingOutsideTls) {
  workers_.add({});
  Mesh mesh;
  mesh.add(0, std::make_unique<Channel>(connect_tcp(workers_.addresses()[0], kHandshakeLimit).link, "worker"));
  proto::Hello hello;
  hello.set_protocol(kProtocolVersion);
  send_message(mesh, 0, FrameType::Hello, hello);
  EXPECT_TRUE(holds(error_of([&] { mesh.receive(0); }), "the connection"));
}

/// Copies what is written to a link, and flips a bit of it on request.
class Tap : public Link {
 public:
  explicit Tap(std::unique_ptr<Link> link) : link_(std::move(link)) {}

  size_t write_some(std::span<const std::byte> bytes) override {
    std::string copy(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (tampers) copy.back() ^= 1;
    seen += copy;
    return link_->write_some(bytes_of(copy));
  }
  size_t read_some(std::span<std::byte> bytes) override { return link_->read_some(bytes); }
  int descriptor() override { return link_->descriptor(); }

  std::string seen;
  bool tampers = false;

 private:
  std::unique_ptr<Link> link_;
};

TEST_F(Trust, TheWireShowsNothingAndTamperingEndsTheLink) {
  const Identity identity;
  auto ends = linked_pair();
  auto tapped = std::make_unique<Tap>(std::move(ends[0]));
  Tap& tap = *tapped;
  auto caller = std::make_unique<TlsLink>(std::move(tapped), identity, TlsLink::Side::Caller);
  auto answerer = std::make_unique<TlsLink>(std::move(ends[1]), identity, TlsLink::Side::Answerer);
  while (!answerer->handshake()) caller->handshake();
  EXPECT_EQ(caller->handshake(), identity.fingerprint());
  std::array<Mesh, 2> meshes;
  meshes[0].add(1, std::make_unique<Channel>(std::move(caller), "answerer"));
  meshes[1].add(0, std::make_unique<Channel>(std::move(answerer), "caller"));

  meshes[0].send(1, FrameType::Rows, bytes_of("a private prompt"));
  EXPECT_EQ(meshes[1].receive(0, FrameType::Rows).size(), 16);
  EXPECT_FALSE(holds(tap.seen, "private"));
  tap.tampers = true;
  meshes[0].send(1, FrameType::Rows, bytes_of("a private prompt"));
  EXPECT_TRUE(holds(error_of([&] { meshes[1].receive(0); }), "TLS: "));
}

}  // namespace
}  // namespace dllama
