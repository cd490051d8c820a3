// Writes one random Q40 model as NAME.gguf, and as NAME.m with NAME.t, so that engines can be timed on the same
// weights.
//
//   write_random_model SHAPE NAME [LAYERS]
#include <algorithm>
#include <cstdio>

#include "common/system/error.h"
#include "root/files/gguf_writer.h"
#include "root/files/open.h"
#include "root/files/random_model.h"
#include "tests/support/model_writers.h"

int main(int argc, char** argv) try {
  using namespace dllama;
  if (argc != 3 && argc != 4) throw UsageError("give a shape, such as llama-8b, and a name for the files");
  const std::string name = argv[2];
  Model model = make_random_model(argv[1]);
  model.spec.context = 8192;
  if (argc == 4) model.spec.layers = std::clamp<size_t>(std::stoul(argv[3]), 1, model.spec.layers);
  write_dllama_model(model, name + ".m");
  write_dllama_tokenizer(test_tokens(model.spec.vocabulary), name + ".t");
  write_gguf(model, open_vocabulary(name + ".t"), {}, name + ".gguf");
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "write_random_model: %s\n", failure.what());
  return 1;
}
