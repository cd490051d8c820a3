#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <random>

#include "common/system/interrupt.h"
#include "common/system/report.h"
#include "root/files/open.h"
#include "root/generate/generate.h"
#include "root/text/answer_reader.h"
#include "root/text/utf8.h"
#include "tools/dllama/conversation.h"
#include "tools/dllama/engine.h"
#include "tools/dllama/message_reader.h"

namespace dllama {
namespace {

constexpr const char* kHelp = R"(/new         Forget the chat, but for the system message
/image FILE  Show the model a JPEG or PNG with the next message
/exit        End the chat, as Ctrl-D does
/help        Show this
Ctrl-C stops an answer, or clears the line. End a line with \ to go on in the next. A paste is one message.
)";

/// Keeps line ends and tabs, and spells out whatever else could drive a terminal.
void print_text(std::FILE* stream, std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\n\t"), text.size());
    fmt::print(stream, "{}{}", printable(text.substr(0, end)), text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  std::fflush(stream);
}

void print_dimmed(std::string_view text) {
  const bool dims = isatty(STDERR_FILENO) != 0;
  if (dims) std::fputs("\x1b[2m", stderr);
  print_text(stderr, text);
  if (dims) std::fputs("\x1b[0m", stderr);
}

/// Prints an answer as it comes: its content on stdout, and its reasoning on stderr.
class AnswerPrinter {
 public:
  void print(const std::vector<AnswerDelta>& deltas) {
    for (const AnswerDelta& delta : deltas) {
      if (delta.kind == AnswerDelta::Kind::Reasoning) {
        is_reasoning_ = true;
        print_dimmed(delta.text);
      } else {
        end_reasoning();
        // A template that leaves the space after "Assistant:" to the model writes it itself in earlier turns.
        const std::string text = delta.text.substr(content_.empty() && delta.text.starts_with(' ') ? 1 : 0);
        content_ += text;
        print_text(stdout, text);
      }
    }
  }

  /// Returns the content.
  std::string finish() {
    end_reasoning();
    if (!content_.ends_with('\n')) print_text(stdout, "\n");
    return std::move(content_);
  }

 private:
  void end_reasoning() {
    if (std::exchange(is_reasoning_, false)) print_text(stderr, "\n\n");
  }

  std::string content_;
  bool is_reasoning_ = false;
};

/// Such as "/new". A path or a comment that starts a message is no command.
std::string_view command_of(std::string_view message) {
  const std::string_view word = message.substr(0, message.find(' '));
  const bool is_command = word.starts_with('/') &&
                          word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos &&
                          !without_trailing_space(message).contains('\n');
  return is_command ? word : "";
}

/// Takes a name as it is typed, or as a terminal quotes a file that is dropped on it.
std::string file_named(std::string_view typed) {
  std::string name(without_leading_space(without_trailing_space(typed)));
  if (name.empty()) throw Error("/image needs the name of a file");
  if (access(name.c_str(), F_OK) == 0) return name;
  const bool is_quoted = name.size() > 1 && (name[0] == '\'' || name[0] == '"') && name.back() == name[0];
  name = is_quoted ? name.substr(1, name.size() - 2) : replace_all(name, "\\", "");
  if (const char* home = std::getenv("HOME"); home != nullptr && name.starts_with("~/")) name.replace(0, 1, home);
  return name;
}

class Chat {
 public:
  Chat(const Options& options, const std::optional<std::string>& system)
      : options_(options),
        engine_(options),
        vision_(engine_.load_vision()),
        conversation_(engine_.load_chat_template(), engine_.tokenizer(), vision_, system),
        scheduler_(engine_.start()) {}

  /// Until the input ends, or a signal that is to end the process comes.
  void run() {
    const std::unique_ptr<MessageReader> reader = open_message_reader([&] { return look_after_workers(); });
    const bool is_interactive = reader->is_interactive();
    if (is_interactive)
      print_dimmed(fmt::format("The context holds {} tokens. /help lists the commands, and Ctrl-D ends the chat.\n",
                               scheduler_.context()));
    size_t failures = 0;
    while (!has_ended_) {
      const Interruptible interruptible;
      const std::optional<std::string> message = reader->read();
      try {
        if (message) take(*message);
      } catch (const Error& failure) {
        notice("dllama: {}", failure.what());
        ++failures;
      }
      if (const int signal = Interruptible::signal(); signal != 0) {
        if (signal != SIGINT || !is_interactive) return;
      } else if (!message) {
        break;
      }
    }
    if (failures > 0 && !is_interactive) throw Error("{} of the input's lines failed", failures);
  }

 private:
  /// Once the model no longer fits, only a message makes it try again, so that typing is not held up.
  bool look_after_workers() {
    if (!scheduler_.failure().empty()) return false;
    const uint64_t reloads = scheduler_.totals().reloads;
    scheduler_.step();
    if (!scheduler_.failure().empty()) notice("dllama: {}; the next message tries again", scheduler_.failure());
    return scheduler_.totals().reloads != reloads;
  }

  void take(const std::string& message) {
    if (const std::optional<size_t> offset = find_invalid_utf8(message))
      throw Error("the message is not UTF-8, at byte {}", *offset);
    const std::string_view command = command_of(message);
    if (command.empty()) {
      if (!without_leading_space(message).empty()) answer(message);
    } else if (command == "/new") {
      conversation_.clear();
      print_dimmed("This is a new chat.\n");
    } else if (command == "/image") {
      attach(file_named(std::string_view(message).substr(command.size())));
    } else if (command == "/exit" || command == "/quit" || command == "/bye") {
      has_ended_ = true;
    } else if (command == "/help" || command == "/?") {
      print_text(stderr, kHelp);
    } else {
      throw Error("{} is not a command; see /help, or put a space first to send it", command);
    }
  }

  void attach(const std::string& name) {
    Vision& vision = engine_.vision();
    const MappedFile file(name);
    blame_on(name, [&] { conversation_.attach(vision.prepare(file.bytes()), scheduler_.context()); });
    print_dimmed(fmt::format("{} goes with the next message.\n", name));
  }

  void answer(const std::string& message) {
    const Conversation::Question question = conversation_.ask(message, scheduler_.context());
    if (const size_t dropped = question.dropped_turns; dropped > 0) {
      notice("The context is full, so the model no longer sees the oldest {}",
             dropped == 1 ? "turn" : fmt::format("{} turns", dropped));
    }
    AnswerReader reader({.reasoning = question.reasoning}, {}, engine_.tokenizer().vocabulary());
    AnswerPrinter printer;
    Request request{question.prompt, options_.sampler};
    if (!options_.has_seed) request.sampler.seed = std::random_device()();
    request.is_cancelled = [] { return Interruptible::signal() != 0; };
    request.on_token = [&](const Generated& generated) {
      if (!engine_.tokenizer().is_end(generated.token)) printer.print(reader.push(generated.token));
      return true;
    };
    Generation generation;
    const auto keep_what_was_said = [&] {
      if (generation.tokens.empty()) return;
      printer.print(reader.finish());
      conversation_.record(question, printer.finish());
    };
    try {
      generate(scheduler_, std::move(request), generation);
    } catch (const Error&) {
      keep_what_was_said();
      throw;
    }
    keep_what_was_said();
    print_dimmed(generation.tokens.empty() ? "[stopped; the message is left out]\n\n"
                                           : fmt::format("[{}]\n\n", describe(generation)));
  }

  std::string describe(const Generation& generation) {
    std::string note;
    if (generation.ending.reason == Ending::Reason::Cancelled) note = "stopped; ";
    if (generation.ending.reason == Ending::Reason::FullContext)
      note = "the context is full, and the next message makes room; ";
    note += fmt::format("{} tokens, {:.1f} tokens/s; prompt {} tokens, {} cached, {:.2f} s", generation.tokens.size(),
                        generation.tokens_per_second(), generation.prompt_tokens, generation.ending.cached_tokens,
                        generation.prompt.seconds);
    if (vision_ == nullptr) return note;
    const VisionFigures before = std::exchange(vision_figures_, vision_->figures());
    if (const size_t patches = vision_figures_.patches - before.patches; patches > 0) {
      const double milliseconds = 1e3 * (vision_figures_.seconds - before.seconds);
      note += fmt::format("; {} image patches on {} in {:.0f} ms, {:.3f} ms a patch", patches, vision_figures_.device,
                          milliseconds, milliseconds / static_cast<double>(patches));
    }
    return note;
  }

  const Options& options_;
  Engine engine_;
  Vision* vision_;
  Conversation conversation_;
  Scheduler& scheduler_;
  /// As of the last answer.
  VisionFigures vision_figures_;
  bool has_ended_ = false;
};

struct ChatCommand {
  Options options;
  std::optional<std::string> system;

  void add_flags(Flags& flags) {
    flags.text("--system", "TEXT", "The system message (default: the model's own)", system);
    add_engine_flags(flags, options);
    flags.accept_unused_distributed_llama_flags();
  }

  void run() const {
    Chat(options, system).run();
    Interruptible::obey();
  }
};

}  // namespace

extern const Subcommand kChat{"chat", "Talk with a model",
                              "--model smollm2-360m\n"
                              "--model smollm2-1.7b --workers 192.168.1.2,192.168.1.3",
                              define<ChatCommand>};

}  // namespace dllama
