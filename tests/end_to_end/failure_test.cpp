// Nodes that are missing, busy, killed or frozen.
#include <csignal>

#include "common/net/control.h"
#include "common/net/handshake.h"
#include "common/net/tcp.h"
#include "tests/support/commands.h"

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
  EXPECT_EQ(run_dllama(on(workers)).err, "dllama: cannot reach worker " + workers.addresses()[0].text() +
                                             ": Connection refused; is dllama worker running there, on that port?\n");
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
  auto link = std::make_unique<TlsLink>(connect_tcp(workers.addresses()[0], kHandshakeLimit).link, Identity(),
                                        TlsLink::Side::Caller);
  while (!link->handshake()) std::this_thread::yield();
  mesh.add(0, std::make_unique<Channel>(std::move(link), "worker"));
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
  expect_failure(run_dllama(on(workers)), workers.addresses()[0].text() + " needs 34.3 MB and has 1.0 MB free");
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

TEST_F(Failures, AnInterruptedRootPrintsItsTextAndFreesItsWorker) {
  const Workers workers(1);
  std::signal(SIGHUP, SIG_DFL);  // which the root inherits
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Process root(endless(workers));
    root.await_output("      2  G");
    root.signal(signal);
    const Outcome outcome = root.wait();
    EXPECT_EQ(outcome.status, 128 + signal);
    EXPECT_TRUE(holds(outcome.out, "\n\nHello"));
    EXPECT_TRUE(holds(outcome.out, "Generation: "));
  }
}

TEST_F(Failures, AWorkerUnderNohupOutlivesItsTerminal) {
  const auto before = std::signal(SIGHUP, SIG_IGN);
  Workers workers(1);
  std::signal(SIGHUP, before);
  workers[0].signal(SIGHUP);
  EXPECT_EQ(run_dllama(on(workers)).status, 0);
}

class Recovery : public Failures {
 protected:
  /// The prompt and all that was generated.
  static std::string text_of(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const size_t start = outcome.out.find("\n\nHello");
    return outcome.out.substr(start, outcome.out.find("\n\nLoad:") - start);
  }

  /// A split by layers has the bits of one node, so its text is the same on any nodes.
  /// The slow link leaves time to interfere.
  [[nodiscard]] Words by_layers(const Workers& workers, const std::string& steps) const {
    return inference(steps) + workers.flags() + Words{"--split", "layers:even", "--emulate-link", "20ms,1gbit"};
  }
};

TEST_F(Recovery, ARestartedWorkerThatTheModelNeedsGivesTheSameText) {
  GgufDraft(make_test_model(kTinyShape, WeightType::F32)).write(file_);
  Workers workers(1);
  const Words command = on(workers, "30") + Words{"--max-memory", "70MB"};
  const std::string expected = text_of(run_dllama(command));
  Process root(command + Words{"--emulate-link", "5ms,10gbit"});
  root.await_output("      5  G");
  workers.restart(0);
  const Outcome outcome = root.wait();
  EXPECT_TRUE(holds(outcome.err, "Going on with 1 of 1 workers"));
  EXPECT_EQ(text_of(outcome), expected);
}

TEST_F(Recovery, TheTextSoFarIsKeptWhenTheModelNoLongerFits) {
  GgufDraft(make_test_model(kTinyShape, WeightType::F32)).write(file_);
  Workers workers(1);
  Process root(on(workers, "900") + Words{"--max-memory", "75MB", "--emulate-link", "5ms,10gbit"});
  root.await_output("      5  G");
  workers[0].signal(SIGKILL);
  const Outcome outcome = root.wait();
  expect_failure(outcome, workers.addresses()[0].text());
  expect_failure(outcome, "on the nodes that are left the model does not fit");
  EXPECT_TRUE(holds(outcome.out, "\n\nHello"));
}

TEST_F(Recovery, AReturningWorkerIsTakenBack) {
  GgufDraft(make_test_model(kTinyShape, WeightType::Q40)).write(file_);
  Workers workers(2);
  Process root(by_layers(workers, "1000"));
  root.await_output("      2  G");
  workers[1].signal(SIGKILL);
  root.await_output("Going on with 1 of 2");
  workers.restart(1);
  EXPECT_EQ(root.await_output("Going on with 2 of 2"), " workers");
}

TEST_F(Recovery, BenchFailsInstead) {
  Workers workers(1);
  Process root(Words{"bench", "--model", file_, "--split", "even", "--emulate-link", "20ms,1gbit"} + workers.flags());
  workers[0].await_output("Ready");
  workers[0].signal(SIGKILL);
  expect_failure(root.wait(), workers.addresses()[0].text());
}

class LostWorker : public Recovery, public testing::WithParamInterface<std::tuple<int, std::string>> {};

INSTANTIATE_TEST_SUITE_P(Failures, LostWorker,
                         testing::Combine(testing::Values(SIGKILL, SIGSTOP),
                                          testing::Values("load", "prompt", "generation")),
                         [](const auto& how) {
                           return (std::get<0>(how.param) == SIGKILL ? "killed_in_" : "frozen_in_") +
                                  std::get<1>(how.param);
                         });

TEST_P(LostWorker, IsNamedAndNoTokenIsLostOrRepeated) {
  const auto& [signal, phase] = GetParam();
  GgufDraft(make_test_model(kTinyShape, WeightType::Q40)).write(file_);
  const Words prompt{"--prompt", "Hello" + std::string(600, '!')};
  Workers workers(2);
  Process root(by_layers(workers, "20") + prompt);
  phase == "prompt" ? workers[1].await_output("Ready") : root.await_output(phase == "load" ? "Model: " : "      2  G");
  workers[1].signal(signal);
  EXPECT_TRUE(holds(root.await_output("Recovering, since "), workers.addresses()[1].text()));
  const Outcome outcome = root.wait();
  EXPECT_TRUE(holds(outcome.err, "Going on with 1 of 2 workers"));
  EXPECT_EQ(text_of(outcome), text_of(run_dllama(inference("20") + prompt)));
}

}  // namespace
}  // namespace dllama
