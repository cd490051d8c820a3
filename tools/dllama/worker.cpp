#include <csignal>
#include <cstdlib>

#include "tools/dllama/options.h"

namespace dllama {

void run_worker_command(const Options& options) {
  // Being stopped is a worker's only way to end. Its peers see their links close, and its cache holds whole entries
  // only.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { std::_Exit(0); });
  run_worker(options.worker);
}

}  // namespace dllama
