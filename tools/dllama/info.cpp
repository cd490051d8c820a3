#include "common/net/handshake.h"
#include "common/system/report.h"
#include "tools/dllama/json_output.h"
#include "tools/dllama/options.h"

namespace dllama {

void run_info(const Options& options) {
  const NodeInfo node = LocalNode(options.node).info();
  const Identity identity;
  if (options.json) {
    return print_json({{"version", DLLAMA_VERSION},
                       {"protocol", kProtocolVersion},
                       {"device", node.device},
                       {"features", node.features},
                       {"kernels", node.kernels},
                       {"usable_kernels", usable_kernel_names()},
                       {"threads", node.threads},
                       {"free_memory", node.free_memory},
                       {"key", identity.fingerprint()}});
  }
  fmt::print("dllama:       {}, protocol {}\n", DLLAMA_VERSION, kProtocolVersion);
  fmt::print("CPU features: {}\n", node.features);
  fmt::print("Kernels:      {} (usable: {})\n", node.kernels, usable_kernel_names());
  fmt::print("Threads:      {}\n", node.threads);
  fmt::print("Free memory:  {}\n", format_bytes(node.free_memory));
  fmt::print("Key:          {}\n", identity.fingerprint());
}

}  // namespace dllama
