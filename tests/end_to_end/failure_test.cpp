// Nodes that are missing, busy, killed or frozen.
#include <csignal>

#include "common/net/control.h"
#include "common/net/handshake.h"
#include "common/net/tcp.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

class Failures : public WithModelFile {
 protected:
  [[nodiscard]] Words on(const Workers& workers, const std::string& steps = "8") const {
    return inference(steps) + workers.flags() + Words{"--split", "even"};
  }

  /// A run that a slow link keeps going for longer than any test needs.
  [[nodiscard]] Words endless(const Workers& workers) const {
    return on(workers, "1000") + Words{"--emulate-link", "20ms,1gbit"};
  }

  static void expect_failure(const Outcome& outcome, const std::string& message) {
    EXPECT_EQ(outcome.status, 1);
    EXPECT_TRUE(holds(outcome.last_error_line(), message));
  }
};

TEST_F(Failures, AnUnreachableWorkerIsNamed) {
  Workers workers(1);
  workers[0].signal(SIGTERM);
  EXPECT_EQ(workers[0].wait().status, 0);
  EXPECT_EQ(run_dllama(on(workers)).err,
            "dllama: cannot reach worker " + workers.addresses()[0].text() + ": Connection refused\n");
}

TEST_F(Failures, AWorkerListedTwiceIsNamedUnderEitherName) {
  const Workers workers(1);
  const std::string alias = fmt::format("localhost:{}", workers.addresses()[0].port);
  expect_failure(run_dllama(on(workers) + Words{"--workers", alias}), alias + ": it is listed twice");
}

TEST_F(Failures, APortThatSaysNothingIsNamed) {
  const Listener silent({"127.0.0.1", 0});
  expect_failure(run_dllama(inference() + Words{"--workers", silent.address().text()}), "did not answer");
  expect_failure(run_dllama({"worker", "--host", "127.0.0.1", "--port", std::to_string(silent.address().port)}),
                 "in use");
}

TEST_F(Failures, AnotherProtocolVersionIsNamed) {
  const Workers workers(1);
  Mesh mesh;
  mesh.add(0, std::make_unique<Channel>(connect_tcp(workers.addresses()[0], kHandshakeLimit).link, "worker"));
  proto::Hello hello;
  hello.set_protocol(999);
  send_message(mesh, 0, FrameType::Hello, hello);
  EXPECT_TRUE(
      holds(error_of([&] { mesh.receive(0); }), fmt::format("protocol {} and its caller 999", kProtocolVersion)));
}

TEST_F(Failures, AWorkerOutlivesStrayAndSilentCallers) {
  const Workers workers(1);
  const Connection silent = connect_tcp(workers.addresses()[0], kHandshakeLimit);
  const Connection browser = connect_tcp(workers.addresses()[0], kHandshakeLimit);
  browser.link->write_some(std::as_bytes(std::span("GET / HTTP/1.1\r\n\r\n")));
  EXPECT_EQ(run_dllama(on(workers)).status, 0);
}

TEST_F(Failures, AWorkerTooSmallForItsShareIsNamedBeforeAnyTransfer) {
  const Workers workers(1, {"--max-memory", "1MB"});
  expect_failure(run_dllama(on(workers)), workers.addresses()[0].text() + " needs 33.5 MB and has 1.0 MB free");
}

TEST_F(Failures, ASecondRootHearsBusyAndGetsTheWorkerWhenTheFirstDies) {
  const Workers workers(1);
  Process first(endless(workers));
  first.await_output("      2  G");
  expect_failure(run_dllama(on(workers)), "it is busy with the root at 127.0.0.1");
  first.signal(SIGKILL);
  EXPECT_EQ(run_dllama(on(workers)).status, 0);
}

TEST_F(Failures, AFrozenRootLosesItsWorker) {
  Workers workers(1);
  Process first(endless(workers));
  first.await_output("      2  G");
  first.signal(SIGSTOP);
  EXPECT_TRUE(holds(workers[0].await_output("Done: "), "silent"));
  EXPECT_EQ(run_dllama(on(workers)).status, 0);
}

class LostWorker : public Failures, public testing::WithParamInterface<std::tuple<int, const char*>> {};

INSTANTIATE_TEST_SUITE_P(Failures, LostWorker,
                         testing::Combine(testing::Values(SIGKILL, SIGSTOP), testing::Values("load", "generation")),
                         [](const auto& how) {
                           return (std::get<0>(how.param) == SIGKILL ? "killed_in_" : "frozen_in_") +
                                  std::string(std::get<1>(how.param));
                         });

TEST_P(LostWorker, IsNamedAndTheOthersServeTheNextRoot) {
  Workers workers(2);
  Process root(endless(workers));
  root.await_output(std::get<1>(GetParam()) == std::string("load") ? "Model: " : "      2  G");
  workers[1].signal(std::get<0>(GetParam()));
  expect_failure(root.wait(), workers.addresses()[1].text());
  workers[0].await_output("Done: ");
  EXPECT_EQ(run_dllama(inference() + Words{"--split", "even", "--workers", workers.addresses()[0].text()}).status, 0);
}

}  // namespace
}  // namespace dllama
