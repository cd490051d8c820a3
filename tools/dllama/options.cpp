#include "tools/dllama/options.h"

#include <random>

#include "common/system/report.h"
#include "root/files/random_model.h"
#include "tools/dllama/units.h"

namespace dllama {

Flag add_model_flag(Flags& flags, Options& options) {
  return flags.text("--model", "MODEL",
                    "A GGUF or .m file, a Hugging Face folder, owner/repo[:QUANT], or a short name from dllama info",
                    options.model);
}

void add_model_or_shape_flags(Flags& flags, Options& options) {
  const Flag model = add_model_flag(flags, options);
  flags
      .choice("--shape", shape_names(), "Random weights of this shape, in place of a model",
              [&](size_t index) { options.shape = shape_names()[index]; })
      .excludes(model);
}

void add_tokenizer_flag(Flags& flags, Options& options) {
  flags.text("--tokenizer", "FILE", "A .t or tokenizer.json file (default: the model's own)", options.tokenizer);
}

void add_weight_type_flag(Flags& flags, Options& options, const std::string& help) {
  std::vector<std::string> names(kEncodableTypes);
  for (size_t index = 0; index < names.size(); ++index) names[index] = kWeightTypes[index].name;
  flags.choice("--weights-float-type", names, help,
               [&](size_t index) { options.weight_type = static_cast<WeightType>(index); });
}

void add_prompt_flags(Flags& flags, Options& options) {
  const Flag prompt = flags.text("--prompt", "TEXT", "The text", options.prompt);
  flags.text("--prompt-file,--file", "FILE", "A UTF-8 file with the text, or - for stdin", options.prompt_file)
      .excludes(prompt);
}

void add_json_flag(Flags& flags, Options& options) { flags.on_off("--json", "Print one JSON object", options.json); }

void add_listen_flags(Flags& flags, Address& address, const std::string& host_help) {
  flags.add("--host", "ADDRESS", host_help,
            [&](const std::string& value) { address = parse_address(value, address.port); });
  flags.number<uint16_t>("--port", fmt::format("The port to listen on (default: {}; 0 takes a free one)", address.port),
                         address.port, 0, UINT16_MAX);
}

void add_node_flags(Flags& flags, NodeOptions& node) {
  flags.number<size_t>("--nthreads", "Threads (default: one for each usable physical core)", node.threads, 1, 1024);
  flags.text("--kernels", "NAME", "A kernel set from dllama info (default: the fastest)", node.kernels);
  flags.add("--max-memory", "SIZE", "The most memory that this node offers, such as 6GB",
            [&](const std::string& value) { node.max_memory = parse_bytes(value); });
  flags.choice("--device", {"auto", "cpu", "cuda"}, "What computes this node's share (default: a GPU if one works)",
               [&](size_t index) { node.device = static_cast<DeviceChoice>(index); });
  flags.number<int>("--gpu-index", "The GPU to use, counted from 0; -1 for none", node.gpu_index, -1, 255);
  flags.add("--max-gpu-memory", "SIZE", "The most memory of its GPU that this node offers",
            [&](const std::string& value) { node.max_gpu_memory = parse_bytes(value); });
}

void add_cluster_flags(Flags& flags, Options& options) {
  flags
      .add("--workers", "HOST:PORT", "The workers, apart by spaces or commas (default port: 9990), or auto",
           [&](const std::string& value) {
             if (value.empty()) notice("--workers is given an empty list");
             for (const std::string& part : split_list(value)) {
               if (part == "auto")
                 options.finds_workers = true;
               else
                 options.workers.push_back(parse_address(part));
             }
             if (options.finds_workers && !options.workers.empty()) throw UsageError("give either auto or addresses");
           })
      .takes_list();
  flags.add("--split", "HOW", "auto (default), tensors, layers, even, ratios such as 3,1,1, or layers:RATIOS",
            [&](const std::string& value) { options.split = parse_split(value); });
  flags.on_off("--remeasure", "Measure the nodes and links again", options.remeasure);
  add_weight_type_flag(flags, options, "Convert the weights while loading (default: as stored; q40 for safetensors)");
  flags.choice("--buffer-float-type", {"q80", "f32"}, "What nodes exchange (default: q80)",
               [&](size_t index) { options.exchange_type = static_cast<ExchangeType>(index); });
  flags.number<size_t>("--max-seq-len", "The context in tokens (default: what the job needs)", options.max_seq_len, 0,
                       kMostTokens);
  flags.add("--emulate-link", "DELAY,RATE", "Slow the links between nodes on one machine, such as 100us,1gbit",
            [&](const std::string& value) { options.emulation = parse_link(value); });
  add_node_flags(flags, options.node);
}

void add_engine_flags(Flags& flags, Options& options) {
  add_model_flag(flags, options).required();
  add_tokenizer_flag(flags, options);
  flags.text("--mmproj", "FILE", "The vision tower of a GGUF model", options.mmproj);
  flags.text("--chat-template", "NAME|FILE",
             "llama2, llama3, deepSeek3, chatml or a Jinja file (default: the model's own)", options.chat_template);
  SamplerSettings& sampler = options.sampler;
  flags.number<float>("--temperature", "0 is greedy (default: 0.8)", sampler.temperature, 0, 100);
  flags.number<size_t>("--topk,--top-k", "Draw from the N best tokens (default: 0, all)", sampler.top_k, 0,
                       kMostTokens);
  flags.number<float>("--topp,--top-p", "Draw from the best tokens that make up this probability (default: 0.9)",
                      sampler.top_p, 0, 1);
  flags.number<float>("--minp,--min-p", "Drop tokens below this fraction of the best one's probability (default: 0)",
                      sampler.min_p, 0, 1);
  sampler.seed = std::random_device()();
  flags.add("--seed", "N", "Makes a run repeatable (default: random)", [&](const std::string& value) {
    sampler.seed = parse_number<uint64_t>(value, 0, UINT64_MAX);
    options.has_seed = true;
  });
  flags.choice("--speculate", {"on", "off"},
               "Try several guessed tokens in one step; the text is the same (default: on)",
               [&](size_t index) { options.speculates = index == 0; });
  flags.text("--draft-model", "MODEL", "A small model with the same tokens, to guess with on the root",
             options.draft_model);
  add_cluster_flags(flags, options);
}

}  // namespace dllama
