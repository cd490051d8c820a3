// For tests that run the program's commands.
#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/support/errors.h"
#include "tests/support/model_writers.h"
#include "tests/support/process.h"
#include "tests/support/test_model.h"

namespace dllama {

/// Runs a command with --json, which must succeed.
inline nlohmann::json json_of(const Words& arguments, const Words& variables = {}) {
  const Outcome outcome = run_dllama(arguments + Words{"--json"}, variables);
  if (outcome.status != 0) throw Error("dllama ended with {}: {}", outcome.status, outcome.err);
  return nlohmann::json::parse(outcome.out);
}

/// A test with a small GGUF model on disk.
class WithModelFile : public testing::Test {
 protected:
  WithModelFile() { GgufDraft(model_).write(file_); }

  [[nodiscard]] Words inference(const std::string& steps = "8") const {
    return {"inference", "--model", file_,          "--prompt",   "Hello", "--steps",     steps,
            "--seed",    "1",       "--ignore-eos", "--nthreads", "1",     "--speculate", "off"};
  }

  const TemporaryFolder folder_;
  Model model_ = make_test_model(kSmallShape, WeightType::Q40);
  const std::string file_ = folder_ / "a modèl.gguf";
};

}  // namespace dllama
