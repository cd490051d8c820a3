#include <CLI/CLI.hpp>
#include <charconv>
#include <random>

#include "common/system/report.h"
#include "root/files/random_model.h"
#include "tools/dllama/options.h"
#include "tools/dllama/units.h"

namespace dllama {
namespace {

constexpr size_t kMostTokens = size_t{1} << 24U;

/// Adds flags to one subcommand.
class Flags {
 public:
  explicit Flags(CLI::App& command) : command_(command) {}

  /// A flag whose values are read by `take`, which may throw UsageError.
  CLI::Option* add(const std::string& name, const std::string& value_name, const std::string& help,
                   const std::function<void(const std::string&)>& take) {
    const auto take_all = [name, take](const CLI::results_t& values) {
      try {
        for (const std::string& value : values) take(value);
      } catch (const UsageError& failure) {
        throw UsageError("{}: {}", name.substr(0, name.find(',')), failure.what());
      }
      return true;
    };
    return command_.add_option(name, take_all, help)->type_name(value_name)->take_last();
  }

  template <class Target>
  CLI::Option* text(const std::string& name, const std::string& value_name, const std::string& help, Target& target) {
    return add(name, value_name, help, [&target](const std::string& value) { target = value; });
  }

  template <class Number, class Target>
  CLI::Option* number(const std::string& name, const std::string& help, Target& target, Number least, Number most) {
    return add(name, std::is_integral_v<Number> ? "N" : "X", help, [&target, least, most](const std::string& value) {
      Number parsed{};
      const auto [end, failure] = std::from_chars(value.data(), value.data() + value.size(), parsed);
      if (failure != std::errc() || end != value.data() + value.size() || !(parsed >= least && parsed <= most)) {
        throw UsageError("'{}' is not a number from {} to {}", value, least, most);
      }
      target = parsed;
    });
  }

  /// `take` is given the index of the chosen name.
  CLI::Option* choice(const std::string& name, const std::vector<std::string>& names, const std::string& help,
                      const std::function<void(size_t)>& take) {
    const std::string list = CLI::detail::join(names, "|");
    return add(name, list, help, [names, list, take](const std::string& value) {
      const auto found = std::find(names.begin(), names.end(), value);
      if (found == names.end()) throw UsageError("'{}' is not one of {}", value, list);
      take(static_cast<size_t>(found - names.begin()));
    });
  }

  void on_off(const std::string& name, const std::string& help, bool& target) { command_.add_flag(name, target, help); }

  /// distributed-llama takes all its flags in every mode, and its command lines must run unchanged.
  void accept_unused_distributed_llama_flags() {
    for (const char* name : {"--model", "--tokenizer", "--prompt", "--steps", "--temperature", "--topp", "--seed",
                             "--max-seq-len", "--weights-float-type", "--buffer-float-type", "--chat-template",
                             "--host", "--port", "--net-turbo", "--gpu-index", "--gpu-segments"}) {
      if (command_.get_option_no_throw(name) != nullptr) continue;
      const std::string message = fmt::format("{} has no effect on dllama {}", name, command_.get_name());
      add(name, "", "", [message](const std::string&) { write_notice(message); })->group("");
    }
  }

 private:
  CLI::App& command_;
};

void add_node_flags(Flags& flags, NodeOptions& node) {
  flags.number<size_t>("--nthreads", "Threads (default: one for each usable physical core)", node.threads, 1, 1024);
  flags.text("--kernels", "NAME", "A kernel set from dllama info (default: the fastest)", node.kernels);
  flags.add("--max-memory", "SIZE", "The most memory that this node offers, such as 6GB",
            [&](const std::string& value) { node.max_memory = parse_bytes(value); });
  flags.choice("--device", {"auto", "cpu"}, "What computes this node's share", [](size_t) {});
}

CLI::Option* add_model_flag(Flags& flags, Options& options) {
  return flags.text("--model", "MODEL", "A GGUF or .m file, a Hugging Face folder, or a hub name", options.model);
}

void add_text_flags(Flags& flags, Options& options) {
  flags.text("--tokenizer", "FILE", "A .t or tokenizer.json file (default: the model's own)", options.tokenizer);
  CLI::Option* prompt = flags.text("--prompt", "TEXT", "The text", options.prompt);
  flags.text("--prompt-file,--file", "FILE", "A UTF-8 file with the text, or - for stdin", options.prompt_file)
      ->excludes(prompt);
}

void add_cluster_flags(Flags& flags, Options& options) {
  flags
      .add("--workers", "HOST:PORT", "The workers, apart by spaces or commas (default port: 9990)",
           [&](const std::string& value) {
             for (const std::string_view part : split_list(value)) options.workers.push_back(parse_address(part));
           })
      ->expected(1, -1)
      ->allow_extra_args()
      ->take_all();
  flags.add("--split", "HOW", "auto (default), tensors, layers, even, ratios such as 3,1,1, or layers:RATIOS",
            [&](const std::string& value) { options.split = parse_split(value); });
  flags.on_off("--remeasure", "Measure the nodes and links again", options.remeasure);
  std::vector<std::string> types;
  types.reserve(kWeightTypes.size());
  for (const WeightTypeInfo& type : std::span(kWeightTypes).first(kEncodableTypes)) types.emplace_back(type.name);
  flags.choice("--weights-float-type", types,
               "Convert the weights while loading (default: as stored; q40 for safetensors)",
               [&](size_t index) { options.weight_type = static_cast<WeightType>(index); });
  flags.choice("--buffer-float-type", {"q80", "f32"}, "What nodes exchange (default: q80)",
               [&](size_t index) { options.exchange_type = static_cast<ExchangeType>(index); });
  flags.number<size_t>("--max-seq-len", "The context in tokens (default: what the job needs)", options.max_seq_len, 0,
                       kMostTokens);
  flags.add("--emulate-link", "DELAY,RATE", "Slow the links between nodes on one machine, such as 100us,1gbit",
            [&](const std::string& value) { options.emulation = parse_link(value); });
  add_node_flags(flags, options.node);
}

void add_model_or_shape_flags(Flags& flags, Options& options) {
  CLI::Option* model = add_model_flag(flags, options);
  flags
      .choice("--shape", shape_names(), "Random weights of this shape, in place of a model",
              [&](size_t index) { options.shape = shape_names()[index]; })
      ->excludes(model);
}

void add_inference_flags(Flags& flags, Options& options) {
  SamplerSettings& sampler = options.inference.sampler;
  std::random_device entropy;
  sampler.seed = entropy();
  add_model_flag(flags, options)->required();
  add_text_flags(flags, options);
  flags.number<size_t>("--steps", "Tokens to generate (default: until the model ends its text)",
                       options.inference.steps, 1, kMostTokens);
  flags.on_off("--ignore-eos", "Go on past the model's end tokens", options.inference.ignore_eos);
  flags.number<float>("--temperature", "0 is greedy (default: 0.8)", sampler.temperature, 0, 100);
  flags.number<size_t>("--topk,--top-k", "Draw from the N best tokens (default: 0, all)", sampler.top_k, 0,
                       kMostTokens);
  flags.number<float>("--topp,--top-p", "Draw from the best tokens that make up this probability (default: 0.9)",
                      sampler.top_p, 0, 1);
  flags.number<float>("--minp,--min-p", "Drop tokens below this fraction of the best one's probability (default: 0)",
                      sampler.min_p, 0, 1);
  flags.number<uint64_t>("--seed", "Makes a run repeatable (default: random)", sampler.seed, 0, UINT64_MAX);
  flags.choice("--speculate", {"off"}, "Every token takes a step of its own", [](size_t) {});
  add_cluster_flags(flags, options);
  flags.accept_unused_distributed_llama_flags();
}

void add_worker_flags(Flags& flags, Options& options) {
  WorkerOptions& worker = options.worker;
  flags.text("--host", "ADDRESS", "The address to listen on (default: all)", worker.address.host);
  flags.number<uint16_t>("--port", "The port to listen on (default: 9990; 0 takes a free one)", worker.address.port, 0,
                         UINT16_MAX);
  flags.add("--cache-size", "SIZE", "Disk space for weights (default: 32GB; 0 keeps none)",
            [&](const std::string& value) { worker.cache_bytes = parse_bytes(value); });
  flags
      .add("--trust", "KEY", "Serve only the roots with these keys (default: pair with the first root)",
           [&](const std::string& value) {
             for (const std::string_view part : split_list(value)) worker.trusted_roots.push_back(parse_key(part));
             if (worker.trusted_roots.empty()) throw UsageError("no key is given");
           })
      ->take_all();
  add_node_flags(flags, worker.node);
  flags.accept_unused_distributed_llama_flags();
}

void add_bench_flags(Flags& flags, Options& options) {
  add_model_or_shape_flags(flags, options);
  flags.number<size_t>("--prompt-tokens", "The prompt's length (default: 128)", options.bench.prompt_tokens, 1,
                       kMostTokens);
  flags.number<size_t>("--steps", "Tokens to time after it (default: 32)", options.bench.steps, 1, kMostTokens);
  flags.number<size_t>("--rounds", "Runs for each worker count; the median counts (default: 3)", options.bench.rounds,
                       1, 1000);
  flags.text("--svg", "FILE", "Write a chart", options.bench.chart);
  add_cluster_flags(flags, options);
}

void add_plan_flags(Flags& flags, Options& options) {
  add_model_or_shape_flags(flags, options);
  flags
      .add("--machine", "SETTINGS",
           "Add a described machine: memory=8GB,read=12GB,gops=80[,delay=100us,rate=1gbit,count=1]",
           [&](const std::string& value) {
             for (const SurveyedNode& machine : parse_machines(value)) options.machines.push_back(machine);
           })
      ->take_all();
  add_cluster_flags(flags, options);
}

void add_perplexity_flags(Flags& flags, Options& options) {
  add_model_flag(flags, options)->required();
  add_text_flags(flags, options);
  flags.number<size_t>("--window", "Tokens in each window (default: 512)", options.perplexity.window, 4, kMostTokens);
  flags.number<size_t>("--windows", "Stop after this many (default: all)", options.perplexity.most_windows, 1,
                       kMostTokens);
  flags.on_off("--whole-window", "Score each window's first half too", options.perplexity.whole_window);
  add_cluster_flags(flags, options);
  flags.accept_unused_distributed_llama_flags();
}

void add_tokenize_flags(Flags& flags, Options& options) {
  add_model_flag(flags, options);
  add_text_flags(flags, options);
}

void add_info_flags(Flags& flags, Options& options) { add_node_flags(flags, options.node); }

void add_trust_flags(Flags& flags, Options& options) {
  flags
      .add("key", "KEY", "The key that dllama info shows on the root",
           [&](const std::string& value) { options.peer = parse_key(value); })
      ->required();
}

void add_forget_flags(Flags& flags, Options& options) {
  flags.text("peer", "KEY|ADDRESS", "A paired root's key, or a known worker's address", options.peer)->required();
}

struct Subcommand {
  const char* name;
  const char* purpose;
  const char* example;
  void (*add_flags)(Flags&, Options&);
  void (*run)(const Options&);
  bool has_json = true;
};

constexpr std::array<Subcommand, 9> kSubcommands{{
    {"inference", "Continue a prompt, and time every token",
     "--model HuggingFaceTB/SmolLM2-360M-Instruct --prompt \"Hello\" --steps 64 --workers host:9990",
     add_inference_flags, run_inference},
    {"worker", "Lend this machine to a root", "--port 9990", add_worker_flags, run_worker_command, false},
    {"bench", "Measure tokens/s against the number of workers", "--shape llama-8b --workers a,b,c --svg chart.svg",
     add_bench_flags, run_bench},
    {"plan", "Show shares, memory and predicted speed without loading",
     "--shape llama-8b --machine memory=8GB,read=10GB,gops=150,count=4", add_plan_flags, run_plan},
    {"perplexity", "Measure how well a model predicts a text", "--model model.gguf --prompt-file text.txt",
     add_perplexity_flags, run_perplexity},
    {"tokenize", "Show a text's token ids", "--model model.gguf --prompt \"Hello\"", add_tokenize_flags, run_tokenize},
    {"info", "Show this machine's CPU features, kernels, threads, memory and key", "--json", add_info_flags, run_info},
    {"trust", "Let another root use this machine's workers", "6f1ed002ab5595859014ebf0951522d9a1b3c4d5",
     add_trust_flags, run_trust, false},
    {"forget", "Drop a pairing with a root, or a worker's remembered key", "host:9990", add_forget_flags, run_forget,
     false},
}};

}  // namespace

Invocation parse_command_line(int argc, const char* const* argv) {
  Invocation invocation;
  CLI::App app("Runs one language model on the machines of a LAN.", "dllama");
  app.set_help_flag("-h,--help,--usage", "Show this help");
  app.set_version_flag("--version", "dllama " DLLAMA_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App& command = *app.add_subcommand(subcommand.name, subcommand.purpose);
    command.footer(fmt::format("Example:\n  dllama {} {}", subcommand.name, subcommand.example));
    command.callback([&] { invocation.command = subcommand.run; });
    Flags flags(command);
    subcommand.add_flags(flags, invocation.options);
    if (subcommand.has_json) flags.on_off("--json", "Print one JSON object", invocation.options.json);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& failure) {
    throw UsageError("{} (see --help)", failure.what());
  }
  if (invocation.command == nullptr) throw UsageError("name a subcommand, such as inference or worker (see --help)");
  return invocation;
}

}  // namespace dllama
