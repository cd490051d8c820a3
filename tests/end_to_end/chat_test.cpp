// dllama chat, through a pipe and through a terminal. A prompt's size shows what the model was given.
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/support/image_files.h"
#include "tests/support/scripted_model.h"
#include "tests/support/test_cluster.h"

namespace dllama {
namespace {

/// Two ends of a pipe or a terminal: the program's and the user's.
class Ends {
 public:
  Ends() = default;
  Ends(const Ends&) = delete;
  Ends& operator=(const Ends&) = delete;
  ~Ends() {
    for (const int end : ends_) close(end);
  }

  [[nodiscard]] int programs() const { return ends_[0]; }
  void type(const std::string& text) const { ASSERT_EQ(write(ends_[1], text.data(), text.size()), text.size()); }

 protected:
  std::array<int, 2> ends_{-1, -1};
};

class Pipe : public Ends {
 public:
  Pipe() { EXPECT_EQ(pipe2(ends_.data(), O_CLOEXEC), 0); }

  void end() { close(std::exchange(ends_[1], -1)); }
};

class Terminal : public Ends {
 public:
  Terminal() {
    const winsize window{24, 80};
    EXPECT_EQ(openpty(&ends_[1], ends_.data(), nullptr, nullptr, &window), 0);
  }

  /// What is shown from the end of the last call up to the end of `text`. Throws after a silent minute.
  std::string await(const std::string& text) {
    while (!shown_.contains(text)) {
      std::array<char, 4096> buffer{};
      pollfd screen{ends_[1], POLLIN, 0};
      const ssize_t size = poll(&screen, 1, 60000) > 0 ? read(ends_[1], buffer.data(), buffer.size()) : 0;
      if (size <= 0) throw Error("the terminal never showed '{}', only: {}", text, shown_);
      shown_.append(buffer.data(), size);
    }
    const size_t end = shown_.find(text) + text.size();
    return std::exchange(shown_, shown_.substr(end)).substr(0, end);
  }

  /// All up to the prompt after the answer.
  std::string say(const std::string& keys) {
    type(keys);
    const std::string answer = await(" cached");
    return answer + await("> ");
  }

  [[nodiscard]] bool is_cooked() const {
    termios mode{};
    tcgetattr(programs(), &mode);
    return (mode.c_lflag & ECHO) != 0 && (mode.c_lflag & ICANON) != 0 && (mode.c_iflag & ICRNL) != 0;
  }

 private:
  std::string shown_;
};

class ChatCommand : public testing::Test {
 protected:
  ChatCommand() { write_scripted_model(folder_ / ""); }

  [[nodiscard]] Words chat() const { return {"chat", "--model", folder_ / "model.gguf", "--nthreads", "1"}; }

  /// Slow enough to be interrupted.
  static Words slowly_on(const Workers& workers) {
    return workers.flags() + Words{"--split", "even", "--emulate-link", "20ms,1gbit", "--speculate", "off"};
  }

  [[nodiscard]] Outcome piped(const std::string& input, const Words& flags = {}) const {
    Pipe pipe;
    Process process(chat() + flags, {}, pipe.programs());
    pipe.type(input);
    pipe.end();
    return process.wait();
  }

  Process& on_terminal(const Words& flags = {}) {
    process_.emplace(chat() + flags, Words{"TERM=xterm", "LC_ALL=C"}, terminal_.programs());
    terminal_.await("> ");
    return *process_;
  }

  const TemporaryFolder folder_;
  Terminal terminal_;
  std::optional<Process> process_;
};

TEST_F(ChatCommand, APipeGetsOnlyAnswersAndLaterTurnsComputeOnlyNewTokens) {
  const Workers workers(1);
  const Outcome outcome =
      piped("\uFEFF" + std::string(99, 'a') + "\n\n  \nWhy?\r\nlast", workers.flags() + Words{"--split", "even"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "Hello there.\nYes!\nHello there.\n");
  EXPECT_TRUE(holds(outcome.err, "prompt 101 tokens, 0 cached"));
  EXPECT_TRUE(holds(outcome.err, "Let me see.\n"));
  EXPECT_TRUE(holds(outcome.err, "prompt 109 tokens, 101 cached"));
}

TEST_F(ChatCommand, ANewChatKeepsOnlyTheSystemMessage) {
  const Outcome outcome = piped("one\n/new\n/usr/bin\n/help\n/exit\nunread\n", {"--system", "Be brief"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "Hello there.\nHello there.\n");
  EXPECT_TRUE(holds(outcome.err, "prompt 19 tokens"));
  EXPECT_TRUE(holds(outcome.err, "/image FILE"));
}

TEST_F(ChatCommand, BadLinesAreNamedAndTheRestAreAnswered) {
  const Outcome outcome = piped("/nwe\ncaf\xe9\n/image cat.png\nhi\n");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "Hello there.\n");
  for (const char* part : {"/nwe is not a command", "not UTF-8, at byte 3", "no vision tower", "prompt 4 tokens"})
    EXPECT_TRUE(holds(outcome.err, part));
}

TEST_F(ChatCommand, AFullContextDropsTheOldestTurnsAndKeepsTheSystemMessage) {
  const std::string line = std::string(39, 'a') + "\n";
  const Outcome outcome = piped(line + line + line + line + "hi\n", {"--system", "Be brief", "--max-seq-len", "200"});
  EXPECT_EQ(outcome.status, 0);
  const size_t at = outcome.err.find("no longer sees the oldest 2 turns");
  ASSERT_NE(at, std::string::npos) << outcome.err;
  EXPECT_TRUE(holds(outcome.err.substr(at), "prompt 93 tokens"));
  EXPECT_TRUE(holds(outcome.err.substr(at), "prompt 99 tokens"));
}

TEST_F(ChatCommand, AMessageThatIsTooLongIsRefusedAndNothingIsLost) {
  const Outcome outcome = piped("one\n" + std::string(98, 'a') + "\ntwo\n", {"--max-seq-len", "100"});
  EXPECT_TRUE(holds(outcome.err, "too long: it takes 100 tokens, and the context holds 100"));
  EXPECT_TRUE(holds(outcome.err, "prompt 12 tokens"));
}

TEST_F(ChatCommand, TheChatGoesOnAfterAnAnswerThatFillsTheContext) {
  const Outcome outcome = piped("sing*\nhi\n", {"--max-seq-len", "64"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(holds(outcome.err, "the next message makes room"));
  EXPECT_TRUE(outcome.out.ends_with("la la\nHello there.\n"));
}

TEST_F(ChatCommand, AnImageGoesWithTheNextMessageAndIsEncodedOnce) {
  std::ofstream(folder_ / "a cat.png") << png_file(made_up_image(40, 30));
  const Outcome outcome =
      piped(fmt::format("/image\n/image {}\n/image '{}'\nLook\nAgain\n", folder_ / "model.gguf", folder_ / "a cat.png"),
            {"--mmproj", folder_ / "mmproj.gguf"});
  EXPECT_EQ(outcome.out, "Hello there.\nHello there.\n");
  EXPECT_TRUE(holds(outcome.last_error_line(), "2 of the input's lines failed"));
  EXPECT_TRUE(holds(outcome.err, "image patches on cpu"));
  EXPECT_EQ(outcome.err.find("image patches"), outcome.err.rfind("image patches"));
}

TEST_F(ChatCommand, DistributedLlamasCommandLineRuns) {
  const Model model = make_test_model(kSmallShape, WeightType::Q40);
  write_dllama_model(model, folder_ / "model.m");
  write_dllama_tokenizer(test_tokens(model.spec.vocabulary), folder_ / "model.t");
  const Outcome outcome = piped("Hello\n", {"--model", folder_ / "model.m", "--tokenizer", folder_ / "model.t",
                                            "--buffer-float-type", "q80", "--max-seq-len", "128", "--chat-template",
                                            "llama3", "--steps", "64", "--net-turbo", "0", "--seed", "1"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(holds(outcome.err, "tokens/s"));
}

TEST_F(ChatCommand, AWorkerLostAtThePromptDoesNotEndTheChat) {
  Workers workers(1);
  on_terminal(workers.flags() + Words{"--split", "even"});
  terminal_.say("one\r");
  terminal_.type("tw");
  workers[0].signal(SIGKILL);
  terminal_.await("Going on with 0 of 1 workers");
  terminal_.await("> tw");
  EXPECT_TRUE(holds(terminal_.say("o\r"), "prompt 12 tokens, 0 cached"));
}

TEST_F(ChatCommand, LinesCanBeEditedAndRecalledInAnyLocale) {
  on_terminal();
  const std::string shown = terminal_.say("é日本\x7f?x\x1b[D\x1b[3~\r");
  EXPECT_TRUE(holds(shown, "é日"));
  EXPECT_TRUE(holds(shown, "prompt 8 tokens"));
  EXPECT_TRUE(holds(shown, "\x1b[2mLet me see.\x1b[0m"));
  EXPECT_TRUE(holds(terminal_.say("\x1b[A\r"), "prompt 17 tokens"));
}

TEST_F(ChatCommand, APasteOrAContinuedLineIsOneMessage) {
  on_terminal();
  EXPECT_TRUE(holds(terminal_.say("a\x1b[200~b\r/new\r\n\tc\x1b[201~d\r"), "prompt 13 tokens"));
  terminal_.type("/new\r");
  EXPECT_TRUE(holds(terminal_.say("one\\\rtwo\r"), "prompt 9 tokens"));
}

TEST_F(ChatCommand, ALineMayBeLongerThanTheTerminalsOwnLimit) {
  on_terminal();
  terminal_.type(std::string(5000, 'a') + "\r");
  EXPECT_TRUE(holds(terminal_.await("context holds 1024"), "it takes 5002 tokens"));
}

TEST_F(ChatCommand, AnAnswerCannotDriveTheTerminal) {
  on_terminal();
  EXPECT_TRUE(holds(terminal_.say("^\r"), "\\x1b[2J\\x1b]0;title\\x07\\u009b1m\tnaïve\r\nend"));
}

TEST_F(ChatCommand, ControlCStopsAnAnswerAndKeepsItOrClearsTheLine) {
  const Workers workers(1);
  on_terminal(slowly_on(workers));
  terminal_.type("sing*\r");
  terminal_.await(" la");
  terminal_.type("\x03");
  terminal_.await("[stopped; ");
  const size_t said = std::stoul(terminal_.await(" tokens"));
  terminal_.await("> ");
  terminal_.type("never mind");
  terminal_.await("mind");
  terminal_.type("\x03");
  terminal_.await("> ");
  // The first " la" has lost its space, and so takes two tokens.
  EXPECT_TRUE(holds(terminal_.say("hi\r"), fmt::format("prompt {} tokens", 12 + said)));
}

TEST_F(ChatCommand, ControlDOrSigtermEndsItAndRestoresTheTerminal) {
  for (const int status : {0, 128 + SIGTERM}) {
    Process& process = on_terminal();
    terminal_.say("hi\r");
    status == 0 ? terminal_.type("\x04") : process.signal(SIGTERM);
    EXPECT_EQ(process.wait().status, status);
    terminal_.await("\x1b[?2004l");
    EXPECT_TRUE(terminal_.is_cooked());
  }
}

TEST_F(ChatCommand, ControlCEndsAChatThatReadsAPipe) {
  const Pipe pipe;
  Process process(chat(), {}, pipe.programs());
  pipe.type("hi\n");
  process.await_output("cached");
  process.signal(SIGINT);
  EXPECT_EQ(process.wait().status, 128 + SIGINT);
}

}  // namespace
}  // namespace dllama
