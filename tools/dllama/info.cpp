#include <map>

#include "common/model/footprint.h"
#include "common/model/kv_cache.h"
#include "common/net/handshake.h"
#include "common/system/report.h"
#include "root/cluster/shares.h"
#include "root/files/short_names.h"
#include "tools/dllama/json_output.h"
#include "tools/dllama/setup.h"

namespace dllama {
namespace {

void print_line(std::string_view label, const std::string& text) {
  fmt::print("{:<14}{}\n", std::string(label) + ":", text);
}

void describe_machine(const Options& options) {
  const NodeInfo node = LocalNode(options.node).info();
  const Identity identity;
  if (options.json) {
    return print_json({{"version", DLLAMA_VERSION},
                       {"protocol", kProtocolVersion},
                       {"device", node.device},
                       {"features", node.features},
                       {"kernels", node.kernels},
                       {"usable_kernels", usable_kernel_names()},
                       {"threads", node.threads},
                       {"free_memory", node.free_memory},
                       {"gpu", node.gpu},
                       {"free_gpu_memory", node.free_gpu_memory},
                       {"key", identity.fingerprint()}});
  }
  print_line("dllama", fmt::format("{}, protocol {}", DLLAMA_VERSION, kProtocolVersion));
  print_line("Device", node.gpu.empty() ? node.device
                                        : fmt::format("{}, {}, with {} free", node.device, node.gpu,
                                                      format_bytes(node.free_gpu_memory)));
  print_line("CPU features", node.features);
  print_line("Kernels", fmt::format("{} (usable: {})", node.kernels, usable_kernel_names()));
  print_line("Threads", std::to_string(node.threads));
  print_line("Free memory", format_bytes(node.free_memory));
  print_line("Key", identity.fingerprint());
  fmt::print("\nShort names for --model:\n");
  for (const ShortName& entry : kShortNames) fmt::print("  {:<15}{}\n", entry.name, entry.source);
}

void describe_model(const Options& options) {
  const Model model = load_model(options);
  const ModelSpec& spec = model.spec;
  uint64_t parameters = 0;
  std::map<std::string_view, uint64_t> bytes_by_type;
  for (const TensorId id : spec.tensor_ids()) {
    if (id.role == Role::Output && model.has_tied_output()) continue;
    const StoredTensor& tensor = model.tensor(id);
    parameters += spec.stack_size(id.role) * tensor.shape.rows * tensor.shape.columns;
    bytes_by_type[info(tensor.type).name] += spec.stack_size(id.role) * tensor.shape.rows * tensor.stride();
  }
  const Shard whole = whole_model(spec);
  const size_t context = assumed_context(options, spec);
  const uint64_t needed = memory_needed(spec, whole, ceil_div(context, kPagePositions));
  const uint64_t cache_per_token = KvLayout(spec, whole).bytes(1) / kPagePositions;
  const bool has_tokenizer = model.has_tokenizer || !options.tokenizer.empty();
  const bool has_template = has_tokenizer && !load_tokenizer(options, &spec)->vocabulary().chat_template.empty();
  if (options.json) {
    return print_json({{"architecture", model.architecture->name},
                       {"parameters", parameters},
                       {"layers", spec.layers},
                       {"width", spec.width},
                       {"feed_forward_width", spec.hidden},
                       {"heads", spec.heads},
                       {"kv_heads", spec.kv_heads},
                       {"head_size", spec.head_size},
                       {"experts", spec.experts},
                       {"active_experts", spec.active_experts},
                       {"vocabulary", spec.vocabulary},
                       {"context", spec.context},
                       {"window", spec.window},
                       {"stored_bytes", bytes_by_type},
                       {"weight_bytes", weight_bytes(spec, whole)},
                       {"kv_bytes_per_token", cache_per_token},
                       {"needed_memory", needed},
                       {"needed_for_context", context},
                       {"has_tokenizer", has_tokenizer},
                       {"has_chat_template", has_template}});
  }
  print_line("Architecture", fmt::format("{}, {:.2f} billion parameters", model.architecture->name,
                                         1e-9 * static_cast<double>(parameters)));
  print_line("Layers", fmt::format("{} of width {}; {} heads and {} KV heads of {}", spec.layers, spec.width,
                                   spec.heads, spec.kv_heads, spec.head_size));
  print_line("Feed-forward", spec.experts > 1
                                 ? fmt::format("{} of {} experts of {}", spec.active_experts, spec.experts, spec.hidden)
                                 : std::to_string(spec.hidden));
  print_line("Context", fmt::format("{} tokens{}", spec.context,
                                    spec.window > 0 ? fmt::format(", with a sliding window of {}", spec.window) : ""));
  print_line("Vocabulary", fmt::format("{} tokens; {}", spec.vocabulary,
                                       has_template    ? "it has a chat template"
                                       : has_tokenizer ? "chat needs --chat-template"
                                                       : "it needs --tokenizer"));
  std::string stored;
  for (const auto& [name, bytes] : bytes_by_type)
    stored += fmt::format("{}{} of {}", stored.empty() ? "" : ", ", format_bytes(bytes), name);
  print_line("Stored", stored);
  print_line("In memory",
             fmt::format("{} of {} weights, and {} of KV cache a token", format_bytes(weight_bytes(spec, whole)),
                         describe_matrix_types(spec), format_bytes(cache_per_token)));
  print_line("Needs", fmt::format("{} over all nodes, with a context of {} tokens", format_bytes(needed), context));
}

struct InfoCommand {
  Options options;

  void add_flags(Flags& flags) {
    add_model_flag(flags, options);
    add_tokenizer_flag(flags, options);
    add_weight_type_flag(flags, options, "The type to count the model's memory in (default: as it would be loaded)");
    flags.number<size_t>("--max-seq-len", "The context to count it for (default: 4096)", options.max_seq_len, 0,
                         kMostTokens);
    add_node_flags(flags, options.node);
    add_json_flag(flags, options);
  }

  void run() const { options.model.empty() ? describe_machine(options) : describe_model(options); }
};

}  // namespace

extern const Subcommand kInfo{"info", "Describe this machine, or what a model holds and needs",
                              "--json\n--model smollm2-360m", define<InfoCommand>};

}  // namespace dllama
