#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/system/clock.h"
#include "common/system/error.h"
#include "tests/support/model_writers.h"

namespace dllama {
namespace {

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

Words worker_command() { return {"worker", "--host", "127.0.0.1", "--port", "0", "--nthreads", "1"}; }

/// A test and the processes that it starts are one machine with one key, apart from the user's own.
const TemporaryFolder state_of_this_machine;
[[maybe_unused]] const int state_is_set = setenv("XDG_STATE_HOME", (state_of_this_machine / "").c_str(), 1);

}  // namespace

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "dllama-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot make {}", pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Outcome::last_error_line() const { return err.substr(err.rfind('\n', err.size() - 2) + 1); }

Process::Process(const Words& arguments, const Words& variables, int input) {
  Words command = Words{DLLAMA_BINARY} + arguments;
  // The first of two settings wins.
  Words settings = variables + Words{"XDG_CACHE_HOME=" + folder_ / "cache"};
  for (char** setting = environ; *setting != nullptr; ++setting) settings.emplace_back(*setting);
  const std::vector<char*> command_pointers = pointers_to(command);
  const std::vector<char*> setting_pointers = pointers_to(settings);
  const int out = open((folder_ / "out").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  const int err = open((folder_ / "err").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  id_ = fork();
  if (id_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const bool has_terminal = isatty(input) != 0 && setsid() > 0 && ioctl(input, TIOCSCTTY, 0) == 0;
    if (input >= 0) dup2(input, STDIN_FILENO);
    dup2(has_terminal ? input : out, STDOUT_FILENO);
    dup2(has_terminal ? input : err, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    execve(command_pointers[0], command_pointers.data(), setting_pointers.data());
    _exit(127);
  }
  close(out);
  close(err);
  if (id_ < 0) throw Error("cannot start {}", command[0]);
}

Process::~Process() {
  signal(SIGKILL);
  if (id_ > 0) waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  if (id_ > 0) kill(id_, number);
}

Outcome Process::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(folder_ / "out"),
          read_file(folder_ / "err")};
}

std::string Process::await_output(const std::string& text) const {
  for (const Clock::time_point start = Clock::now();; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    const std::string output = read_file(folder_ / "err") + read_file(folder_ / "out");
    const size_t at = output.find(text);
    if (const size_t end = output.find('\n', at); end != std::string::npos)
      return output.substr(at + text.size(), end - at - text.size());
    if (seconds_since(start) > 60) throw Error("the process never printed '{}', only: {}", text, output);
  }
}

Workers::Workers(size_t count, const Words& flags) {
  while (addresses_.size() < count) add(flags);
}

void Workers::add(const Words& flags, const Words& variables) {
  processes_.emplace_back(worker_command() + flags, variables);
  addresses_.push_back(parse_address(processes_.back().await_output("Listening on ")));
}

void Workers::restart(size_t index, const Words& variables) {
  const auto next = processes_.erase(std::next(processes_.begin(), static_cast<ptrdiff_t>(index)));
  const Words port{"--port", std::to_string(addresses_[index].port)};
  processes_.emplace(next, worker_command() + port, variables)->await_output("Listening on ");
}

Process& Workers::operator[](size_t index) { return *std::next(processes_.begin(), static_cast<ptrdiff_t>(index)); }

Words Workers::flags() const {
  Words words(addresses_.empty() ? 0 : 1, "--workers");
  for (const Address& address : addresses_) words.push_back(address.text());
  return words;
}

}  // namespace dllama
