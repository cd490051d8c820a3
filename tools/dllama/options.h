// The command line, parsed. Each subcommand reads the parts that it has flags for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "root/cluster/planner.h"
#include "root/generate/sampler.h"
#include "worker/worker.h"

namespace dllama {

struct Options {
  std::string model;
  std::string shape;
  std::string tokenizer;
  std::optional<WeightType> weight_type;
  std::optional<std::string> prompt;
  std::string prompt_file;
  /// 0 for the default.
  size_t max_seq_len = 0;
  bool json = false;

  NodeOptions node;
  std::vector<Address> workers;
  Split split;
  ExchangeType exchange_type = ExchangeType::Q80;
  bool remeasure = false;
  std::optional<LinkSpeed> emulation;

  struct {
    std::optional<size_t> steps;
    bool ignore_eos = false;
    SamplerSettings sampler;
  } inference;

  struct {
    size_t window = 512;
    size_t most_windows = SIZE_MAX;
    bool whole_window = false;
  } perplexity;

  struct {
    size_t prompt_tokens = 128;
    size_t steps = 32;
    size_t rounds = 3;
    std::string chart;
  } bench;

  /// Described machines, for `plan`.
  Survey machines;

  WorkerOptions worker;

  /// A root's key or a worker's address, for `trust` and `forget`.
  std::string peer;
};

void run_bench(const Options& options);
void run_forget(const Options& options);
void run_inference(const Options& options);
void run_info(const Options& options);
void run_perplexity(const Options& options);
void run_plan(const Options& options);
void run_tokenize(const Options& options);
void run_trust(const Options& options);
void run_worker_command(const Options& options);

struct Invocation {
  void (*command)(const Options&) = nullptr;
  Options options;
};

/// The command is null if only help or the version was asked for, and printed. Throws UsageError.
Invocation parse_command_line(int argc, const char* const* argv);

}  // namespace dllama
