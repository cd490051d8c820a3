#include "common/system/interrupt.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace dllama {
namespace {

std::atomic<bool> ends_normally{false};
std::atomic<bool> is_deferred{false};
std::atomic<int> pending_signal{0};
std::array<std::atomic<const char*>, 16> unfinished_files{};

[[noreturn]] void end_process(int number) {
  for (const std::atomic<const char*>& slot : unfinished_files) {
    if (const char* path = slot) unlink(path);
  }
  if (ends_normally) std::_Exit(0);
  std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);  // a handler runs with its signal blocked
  std::raise(number);
  std::_Exit(128 + number);  // the first process of a container outlives that
}

void on_signal(int number) {
  if (!is_deferred || pending_signal.exchange(number) != 0) end_process(number);
}

void replace_file(const char* from, const char* to) {
  for (std::atomic<const char*>& slot : unfinished_files) {
    if (const char* expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

void handle_interrupts(bool is_normal_end) {
  ends_normally = is_normal_end;
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, on_signal);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) std::signal(SIGHUP, on_signal);  // unless under nohup
}

Interruptible::Interruptible() {
  pending_signal = 0;
  is_deferred = true;
}

Interruptible::~Interruptible() { is_deferred = false; }

int Interruptible::signal() { return pending_signal; }

void Interruptible::obey() {
  if (pending_signal == 0) return;
  std::fflush(stdout);
  end_process(pending_signal);
}

RemovedOnInterrupt::RemovedOnInterrupt(std::string path) : path_(std::move(path)) {
  replace_file(nullptr, path_.c_str());
}
RemovedOnInterrupt::~RemovedOnInterrupt() { replace_file(path_.c_str(), nullptr); }

}  // namespace dllama
