#include <cstdio>

#include "common/system/report.h"
#include "tools/dllama/flags.h"

namespace dllama {
extern const Subcommand kBench, kChat, kConvert, kForget, kInference, kInfo, kPerplexity, kPlan, kServe, kTokenize,
    kTrust, kWorker;
}

int main(int argc, char** argv) {
  using namespace dllama;
  try {
    run_command_line(argc, argv,
                     {&kWorker, &kChat, &kServe, &kInference, &kBench, &kPlan, &kPerplexity, &kTokenize, &kConvert,
                      &kInfo, &kTrust, &kForget});
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw Error("cannot write the result: {}", last_system_error());
    return 0;
  } catch (const std::exception& failure) {
    write_notice(std::string("dllama: ") + failure.what());
    return dynamic_cast<const UsageError*>(&failure) != nullptr ? 2 : 1;
  }
}
