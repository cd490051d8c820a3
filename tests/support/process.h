// Real dllama processes, on loopback and with folders of their own.
#pragma once

#include <sys/types.h>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "common/system/files.h"

namespace dllama {

using Words = std::vector<std::string>;

Words operator+(Words left, const Words& right);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  Path path_;
};

struct Outcome {
  /// 128 plus the signal for a process that was killed.
  int status;
  std::string out;
  std::string err;

  [[nodiscard]] std::string last_error_line() const;
};

/// Runs `dllama` with a cache of its own and the test's state, unless `variables` (NAME=VALUE) say otherwise. It ends
/// with this object, and with the test's process.
class Process {
 public:
  /// `input` becomes its stdin. If that is a terminal, it gets the output too.
  explicit Process(const Words& arguments, const Words& variables = {}, int input = -1);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  Outcome wait();
  /// Waits until stdout or stderr holds the text, and returns the rest of that line. Throws after a minute.
  std::string await_output(const std::string& text) const;

 private:
  TemporaryFolder folder_;
  pid_t id_;
};

inline Outcome run_dllama(const Words& arguments, const Words& variables = {}) {
  return Process(arguments, variables).wait();
}

/// Workers of one thread each, on free loopback ports.
class Workers {
 public:
  explicit Workers(size_t count, const Words& flags = {});

  void add(const Words& flags, const Words& variables = {});
  /// Kills that worker and starts another on its port.
  void restart(size_t index, const Words& variables = {});
  Process& operator[](size_t index);
  [[nodiscard]] const std::vector<Address>& addresses() const { return addresses_; }
  /// --workers with the addresses, or nothing if there are none.
  [[nodiscard]] Words flags() const;

 private:
  std::list<Process> processes_;
  std::vector<Address> addresses_;
};

}  // namespace dllama
