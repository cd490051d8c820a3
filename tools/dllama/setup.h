// The steps that several subcommands take on their way to a running cluster.
#pragma once

#include <memory>
#include <string>

#include "root/cluster/supervisor.h"
#include "root/text/tokenizer.h"
#include "tools/dllama/options.h"

namespace dllama {

/// Where a job has no natural length, this much context is planned for.
inline constexpr size_t kDefaultContext = 4096;

/// --prompt as it stands, or --prompt-file without its byte-order mark and with CRLF read as LF.
std::string read_prompt(const Options& options);

/// --model or --shape.
Model load_model(const Options& options);
ModelSpec load_spec(const Options& options);

/// --tokenizer, or else the model's own. With a spec, it is checked to fit.
std::unique_ptr<Tokenizer> load_tokenizer(const Options& options, const ModelSpec* spec);

/// The most tokens that --max-seq-len and the model allow.
size_t context_limit(const Options& options, const ModelSpec& spec);

/// For the commands that only describe a job.
size_t assumed_context(const Options& options, const ModelSpec& spec);

/// With `--workers auto`, the options with the addresses of those workers that help.
Options with_named_workers(const Options& options, LocalNode& local, const ModelSpec& spec, size_t context);

/// In tokens. A cluster that is short of memory gets less than is wanted.
struct ContextWish {
  size_t least;
  size_t wanted;
};

/// Plans for the nodes, measuring them if need be, names each node's device and share, and loads the model. The
/// options' workers must be named.
Supervisor start_cluster(const Options& options, LocalNode& local, const Model& model, ContextWish context,
                         bool recovers);

/// A rank's part of all the weights that the ranks hold.
double share_of(const ModelSpec& spec, const Plan& plan, size_t rank);

/// Such as "q4_k and q6_k".
std::string describe_matrix_types(const ModelSpec& spec);

const char* describe_cut(const Plan& plan);

}  // namespace dllama
