// Ctrl-C, SIGTERM and a closed terminal. They end the process at once, leaving no half-written file, unless an
// Interruptible is alive.
#pragma once

#include <string>

namespace dllama {

/// With `is_normal_end`, as for a server, the process ends with status 0 rather than by the signal.
void handle_interrupts(bool is_normal_end);

/// While one lives, a first signal only asks the work to stop.
class Interruptible {
 public:
  Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// The signal that has come, or 0.
  [[nodiscard]] static int signal();
  /// Ends the process as the signal would have, if one has come.
  static void obey();
};

/// Has a file removed if a signal ends the process while this lives.
class RemovedOnInterrupt {
 public:
  explicit RemovedOnInterrupt(std::string path);
  RemovedOnInterrupt(const RemovedOnInterrupt&) = delete;
  RemovedOnInterrupt& operator=(const RemovedOnInterrupt&) = delete;
  ~RemovedOnInterrupt();

  [[nodiscard]] const char* path() const { return path_.c_str(); }

 private:
  std::string path_;
};

}  // namespace dllama
