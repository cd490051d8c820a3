// Writes one random Q40 model as NAME.gguf, and as NAME.m with NAME.t, so that engines can be timed on the same
// weights.
//
//   write_random_model SHAPE NAME
#include <cstdio>

#include "common/system/error.h"
#include "root/files/random_model.h"
#include "tests/support/model_writers.h"

int main(int argc, char** argv) try {
  using namespace dllama;
  if (argc != 3) throw UsageError("give a shape, such as llama-8b, and a name for the files");
  const std::string name = argv[2];
  Model model = make_random_model(argv[1]);
  model.spec.context = 8192;
  GgufDraft(model).write(name + ".gguf");
  write_dllama_model(model, name + ".m");
  write_dllama_tokenizer(test_tokens(model.spec.vocabulary), name + ".t");
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "write_random_model: %s\n", failure.what());
  return 1;
}
