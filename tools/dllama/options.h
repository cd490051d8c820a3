// The flags that several subcommands share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "root/cluster/planner.h"
#include "root/generate/sampler.h"
#include "tools/dllama/flags.h"

namespace dllama {

inline constexpr size_t kMostTokens = size_t{1} << 24U;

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
  bool finds_workers = false;
  Split split;
  ExchangeType exchange_type = ExchangeType::Q80;
  bool remeasure = false;
  std::optional<LinkSpeed> emulation;

  /// Without --seed, the sampler's is random.
  SamplerSettings sampler;
  bool has_seed = false;
  bool speculates = true;
  std::string draft_model;
  std::string mmproj;
  std::string chat_template;
};

Flag add_model_flag(Flags& flags, Options& options);
void add_model_or_shape_flags(Flags& flags, Options& options);
void add_tokenizer_flag(Flags& flags, Options& options);
void add_weight_type_flag(Flags& flags, Options& options, const std::string& help);
void add_prompt_flags(Flags& flags, Options& options);
void add_json_flag(Flags& flags, Options& options);
/// `address` holds the defaults.
void add_listen_flags(Flags& flags, Address& address, const std::string& host_help);
void add_node_flags(Flags& flags, NodeOptions& node);
/// Those of the node too.
void add_cluster_flags(Flags& flags, Options& options);
/// All that an Engine reads, and the sampler's.
void add_engine_flags(Flags& flags, Options& options);

}  // namespace dllama
