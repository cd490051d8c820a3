#include "worker/worker.h"

#include "tools/dllama/options.h"
#include "tools/dllama/units.h"

namespace dllama {
namespace {

struct WorkerCommand {
  WorkerOptions worker;

  void add_flags(Flags& flags) {
    add_listen_flags(flags, worker.address, "The address to listen on (default: all)");
    flags.add("--cache-size", "SIZE", "Disk space for weights (default: 32GB; 0 keeps none)",
              [&](const std::string& value) { worker.cache_bytes = parse_bytes(value); });
    flags
        .add("--trust", "KEY", "Serve only the roots with these keys (default: pair with the first root)",
             [&](const std::string& value) {
               for (const std::string& part : split_list(value)) worker.trusted_roots.push_back(parse_key(part));
               if (worker.trusted_roots.empty()) throw UsageError("no key is given");
             })
        .repeats();
    add_node_flags(flags, worker.node);
    flags.accept_unused_distributed_llama_flags();
  }

  void run() const { run_worker(worker); }
};

}  // namespace

extern const Subcommand kWorker{"worker", "Lend this machine to a root", "--port 9990\n--max-memory 6GB --nthreads 4",
                                define<WorkerCommand>, true};

}  // namespace dllama
