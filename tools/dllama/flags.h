// How a subcommand declares itself and its flags.
#pragma once

#include <charconv>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/system/error.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name
class App;
class Option;
}  // namespace CLI

namespace dllama {

/// Throws UsageError.
template <class Number>
Number parse_number(const std::string& text, Number least, Number most) {
  Number parsed{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), parsed);
  if (failure != std::errc() || end != text.data() + text.size() || !(parsed >= least && parsed <= most)) {
    throw UsageError("'{}' is not a number from {} to {}", text, least, most);
  }
  return parsed;
}

/// Unless it is made to repeat, the last of a flag's values counts.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag& required();
  Flag& excludes(Flag other);
  Flag& repeats();
  /// Repeats, and takes all the words up to the next flag.
  Flag& takes_list();

 private:
  CLI::Option* option_;
};

class Flags {
 public:
  explicit Flags(CLI::App& command) : command_(command) {}

  /// A flag whose values are read by `take`, which may throw UsageError.
  Flag add(const std::string& name, const std::string& value_name, const std::string& help,
           const std::function<void(const std::string&)>& take);

  template <class Target>
  Flag text(const std::string& name, const std::string& value_name, const std::string& help, Target& target) {
    return add(name, value_name, help, [&target](const std::string& value) { target = value; });
  }

  template <class Number, class Target>
  Flag number(const std::string& name, const std::string& help, Target& target, Number least, Number most) {
    return add(name, std::is_integral_v<Number> ? "N" : "X", help,
               [&target, least, most](const std::string& value) { target = parse_number(value, least, most); });
  }

  /// `take` is given the index of the chosen name.
  Flag choice(const std::string& name, const std::vector<std::string>& names, const std::string& help,
              const std::function<void(size_t)>& take);
  void on_off(const std::string& name, const std::string& help, bool& target);

  /// distributed-llama takes all its flags in every mode, and its command lines must run unchanged. Call it last.
  void accept_unused_distributed_llama_flags();

 private:
  CLI::App& command_;
};

struct Subcommand {
  const char* name;
  const char* purpose;
  /// The words after the name, with a line for each example.
  const char* examples;
  /// Adds the flags, and returns what is to run once they are parsed.
  std::function<void()> (*define)(Flags& flags);
  /// Whether being stopped is its normal end.
  bool is_service = false;
};

/// Makes Subcommand::define from a type that holds the options and has `add_flags` and `run`.
template <class Command>
std::function<void()> define(Flags& flags) {
  const auto command = std::make_shared<Command>();
  command->add_flags(flags);
  return [command] { command->run(); };
}

/// Parses the command line and runs what it names. Throws UsageError.
void run_command_line(int argc, const char* const* argv, const std::vector<const Subcommand*>& subcommands);

}  // namespace dllama
