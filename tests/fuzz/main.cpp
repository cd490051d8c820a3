// One libFuzzer binary for all targets. Without TARGET it lists them. It writes the target's seeds to the corpus.
//
//   TARGET=gguf fuzz CORPUS [LIBFUZZER FLAGS]
#include <cstdlib>

#include "common/system/error.h"
#include "common/system/files.h"
#include "tests/fuzz/target.h"

namespace {
dllama::FuzzTarget chosen;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer looks for this name
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace dllama;
  const std::optional<std::string> name = environment("TARGET");
  for (const std::vector<FuzzTarget>& targets : {file_targets(), text_targets(), wire_targets()}) {
    for (const FuzzTarget& target : targets) {
      if (!name) fmt::print("{}\n", target.name);
      if (name == target.name) chosen = target;
    }
  }
  if (chosen.read == nullptr) std::exit(name ? 2 : 0);
  if (*count < 2 || !std::filesystem::is_directory((*arguments)[1])) return 0;
  size_t number = 0;
  for (const std::string& seed : chosen.seeds()) {
    chosen.read(seed);  // a seed that is refused would reach little
    write_file_atomically(fmt::format("{}/seed-{}", (*arguments)[1], number++), seed);
  }
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer looks for this name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    chosen.read({data, size});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
