#include "tools/dllama/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "common/system/interrupt.h"
#include "common/system/report.h"

namespace dllama {
namespace {

std::string describe_examples(const Subcommand& subcommand) {
  std::string text = "Examples:";
  for (const std::string& words : CLI::detail::split(subcommand.examples, '\n'))
    text += fmt::format("\n  dllama {} {}", subcommand.name, words);
  return text;
}

/// The last first, as the library takes them.
std::vector<std::string> words_to_parse(int argc, const char* const* argv, const std::vector<std::string>& names) {
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  if (argc > 0 && std::string_view(argv[0]).ends_with("dllama-api")) words.insert(words.begin(), "serve");
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.empty() && !words[0].starts_with('-') && !std::ranges::contains(names, words[0]))
    throw UsageError("'{}' is not a subcommand; they are {}", printable(words[0]), CLI::detail::join(names, ", "));
  return {words.rbegin(), words.rend()};
}

}  // namespace

Flag& Flag::required() {
  option_->required();
  return *this;
}

Flag& Flag::excludes(Flag other) {
  option_->excludes(other.option_);
  return *this;
}

Flag& Flag::repeats() {
  option_->take_all();
  return *this;
}

Flag& Flag::takes_list() {
  option_->expected(1, -1)->allow_extra_args();
  return repeats();
}

Flag Flags::add(const std::string& name, const std::string& value_name, const std::string& help,
                const std::function<void(const std::string&)>& take) {
  const auto take_all = [name, take](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) take(value);
    } catch (const UsageError& failure) {
      throw UsageError("{}: {}", name.substr(0, name.find(',')), failure.what());
    }
    return true;
  };
  // A flag without help is not listed.
  return Flag(command_.add_option(name, take_all, help)
                  ->type_name(value_name)
                  ->take_last()
                  ->group(help.empty() ? "" : "Options"));
}

Flag Flags::choice(const std::string& name, const std::vector<std::string>& names, const std::string& help,
                   const std::function<void(size_t)>& take) {
  const std::string list = CLI::detail::join(names, "|");
  return add(name, list, help, [names, list, take](const std::string& value) {
    const auto found = std::ranges::find(names, value);
    if (found == names.end()) throw UsageError("'{}' is not one of {}", value, list);
    take(static_cast<size_t>(found - names.begin()));
  });
}

void Flags::on_off(const std::string& name, const std::string& help, bool& target) {
  command_.add_flag(name, target, help);
}

void Flags::accept_unused_distributed_llama_flags() {
  for (const char* name : {"--model", "--tokenizer", "--prompt", "--steps", "--temperature", "--topp", "--seed",
                           "--max-seq-len", "--weights-float-type", "--buffer-float-type", "--chat-template", "--host",
                           "--port", "--net-turbo", "--gpu-index", "--gpu-segments"}) {
    if (command_.get_option_no_throw(name) != nullptr) continue;
    const std::string message = fmt::format("{} has no effect on dllama {}", name, command_.get_name());
    add(name, "", "", [message](const std::string&) { write_notice(message); });
  }
}

void run_command_line(int argc, const char* const* argv, const std::vector<const Subcommand*>& subcommands) {
  CLI::App app("Runs one language model on the machines of a LAN.", "dllama");
  app.set_help_flag("-h,--help,--usage", "Show this help");
  app.set_version_flag("--version", "dllama " DLLAMA_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  std::function<void()> chosen;
  std::vector<std::string> names;
  for (const Subcommand* subcommand : subcommands) {
    CLI::App& command = *app.add_subcommand(subcommand->name, subcommand->purpose);
    names.emplace_back(subcommand->name);
    command.footer(describe_examples(*subcommand));
    Flags flags(command);
    command.callback([&chosen, subcommand, run = subcommand->define(flags)] {
      handle_interrupts(subcommand->is_service);
      chosen = run;
    });
  }
  app.footer(
      "Start with dllama worker on each machine but one, and dllama chat on the last.\n"
      "dllama SUBCOMMAND --help lists its flags, with examples.");
  try {
    app.parse(words_to_parse(argc, argv, names));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& failure) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    throw UsageError("{} (see dllama {}--help)", failure.what(), named.empty() ? "" : named[0]->get_name() + " ");
  }
  if (!chosen) throw UsageError("name a subcommand, such as chat or worker (see dllama --help)");
  chosen();
}

}  // namespace dllama
