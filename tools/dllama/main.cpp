#include <cstdio>

#include "common/system/report.h"
#include "tools/dllama/options.h"

int main(int argc, char** argv) {
  using namespace dllama;
  try {
    const Invocation invocation = parse_command_line(argc, argv);
    if (invocation.command != nullptr) invocation.command(invocation.options);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw Error("cannot write the result: {}", last_system_error());
    return 0;
  } catch (const std::exception& failure) {
    write_notice(std::string("dllama: ") + failure.what());
    return dynamic_cast<const UsageError*>(&failure) != nullptr ? 2 : 1;
  }
}
