// The steps that several subcommands take on their way to a running cluster.
#pragma once

#include <memory>
#include <span>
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

/// Plans for the nodes, measuring them if need be, and names each node's device, kernels, threads and share.
/// Its first call must be for all the nodes. The options and the spec must outlive it.
Supervisor::Planner announcing_planner(const Options& options, const ModelSpec& spec, size_t context);

/// A rank's part of all the weights that the ranks hold.
double share_of(const ModelSpec& spec, const Plan& plan, size_t rank);

const char* describe_cut(const Plan& plan);

}  // namespace dllama
