// Writes the model of scripted_model.h, for the tests in Python.
//
//   write_scripted_model FOLDER
#include <cstdio>

#include "common/system/error.h"
#include "tests/support/scripted_model.h"

int main(int argc, char** argv) try {
  if (argc != 2) throw dllama::UsageError("give a folder");
  dllama::write_scripted_model(argv[1]);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "write_scripted_model: %s\n", failure.what());
  return 1;
}
