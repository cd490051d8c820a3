#include "common/system/interrupt.h"
#include "common/system/report.h"
#include "root/files/open.h"
#include "root/text/utf8.h"
#include "tools/dllama/engine.h"
#include "tools/dllama/json_output.h"

namespace dllama {
namespace {

struct Result {
  std::vector<Token> prompt;
  std::string text;
  double load_seconds = 0;
  Generation generation;
  std::optional<VisionFigures> vision;
};

std::string describe(const Cost& cost) {
  return fmt::format("G {:7.2f} ms  I {:7.2f} ms  T {:7.2f} ms  S {:6.1f} kB  R {:6.1f} kB", 1e3 * cost.seconds,
                     1e3 * cost.inference_seconds(), 1e3 * cost.traffic.seconds,
                     static_cast<double>(cost.traffic.sent_bytes) / 1024,
                     static_cast<double>(cost.traffic.received_bytes) / 1024);
}

void print_token_line(const Generation& generation, std::string_view text) {
  const bool first = generation.steps.empty();
  fmt::print("{:>7}  {}  {}\n", first ? "prompt" : std::to_string(generation.tokens.size()),
             describe(first ? generation.prompt : generation.steps.back()), printable(text));
  std::fflush(stdout);
}

void print_summary(const Result& result, std::string_view prompt_text, const Nodes& nodes) {
  const Generation& generation = result.generation;
  if (!generation.steps.empty()) fmt::print("average  {}\n", describe(generation.average_step()));
  fmt::print("\n{}{}\n\n", prompt_text, result.text);
  fmt::print("Load:       {:.2f} s\n", result.load_seconds);
  fmt::print("Prompt:     {} tokens, {:.1f} tokens/s\n", result.prompt.size(), generation.prompt_tokens_per_second());
  if (const std::optional<VisionFigures>& vision = result.vision) {
    fmt::print("Images:     {} patches on {} in {:.0f} ms, {:.3f} ms a patch; warm-up {:.0f} ms, counted as load\n",
               vision->patches, vision->device, 1e3 * vision->seconds,
               1e3 * vision->seconds / static_cast<double>(vision->patches), 1e3 * vision->warm_up_seconds);
  }
  if (generation.steps.empty()) return;
  fmt::print("Generation: {} tokens, {:.2f} tokens/s\n", generation.tokens.size(), generation.tokens_per_second());
  if (generation.ending.drafted_tokens > 0) {
    fmt::print("  {} of {} drafted tokens were right\n", generation.ending.accepted_tokens,
               generation.ending.drafted_tokens);
  }
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    fmt::print("  {} computed for {:.2f} ms a token\n", nodes.list()[rank].name,
               1e3 * generation.compute_seconds[rank]);
  }
}

void print_result_as_json(const Result& result, const Options& options, const Nodes& nodes, const Cluster& cluster) {
  const Generation& generation = result.generation;
  JsonOutput node_list = JsonOutput::array();
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    const Node& node = nodes.list()[rank];
    const size_t gpu_layers = cluster.plan().shards[rank].gpu_layers;
    node_list.push_back({{"address", node.name},
                         {"device", gpu_layers > 0 ? node.info.device : "cpu"},
                         {"gpu_layers", gpu_layers},
                         {"kernels", node.info.kernels},
                         {"threads", node.info.threads},
                         {"share", share_of(cluster.spec(), cluster.plan(), rank)},
                         {"weight_bytes", weight_bytes(cluster.spec(), cluster.plan().shards[rank])},
                         {"weight_bytes_received", cluster.weight_bytes_sent()[rank]},
                         {"compute_ms", 1e3 * generation.compute_seconds[rank]}});
  }
  JsonOutput steps = JsonOutput::array();
  for (const Cost& cost : generation.steps) steps.push_back(to_json(cost));
  JsonOutput output{{"text", result.text},
                    {"prompt_tokens", result.prompt},
                    {"tokens", generation.tokens},
                    {"seed", options.sampler.seed},
                    {"split", describe_cut(cluster.plan())},
                    {"load_seconds", result.load_seconds},
                    {"prefill_tokens_per_second", generation.prompt_tokens_per_second()},
                    {"decode_tokens_per_second", generation.tokens_per_second()},
                    {"nodes", node_list},
                    {"prefill", to_json(generation.prompt)},
                    {"drafted_tokens", generation.ending.drafted_tokens},
                    {"accepted_tokens", generation.ending.accepted_tokens},
                    {"steps", steps}};
  if (const std::optional<VisionFigures>& vision = result.vision) {
    output["vision"] = {{"device", vision->device},
                        {"patches", vision->patches},
                        {"encode_ms", 1e3 * vision->seconds},
                        {"ms_per_patch", 1e3 * vision->seconds / static_cast<double>(vision->patches)},
                        {"warm_up_ms", 1e3 * vision->warm_up_seconds}};
  }
  print_json(output);
}

/// For a run that cannot go on.
void print_text_so_far(const Result& result, std::string_view prompt_text, const Options& options, const char* error) {
  if (result.generation.tokens.empty()) return;
  if (!options.json) return fmt::print("\n{}{}\n", prompt_text, result.text);
  print_json({{"text", result.text},
              {"prompt_tokens", result.prompt},
              {"tokens", result.generation.tokens},
              {"error", error}});
}

void check_prompt_size(const Options& options, const ModelSpec& spec, size_t tokens) {
  const size_t limit = context_limit(options, spec);
  if (tokens == 0) throw Error("the prompt is empty, and this model has no begin token to start from");
  if (tokens > limit) {
    throw Error("the prompt has {} tokens, but {} is {}", tokens,
                limit < spec.context ? "--max-seq-len" : "the model's context", limit);
  }
}

/// The images and the text as a user's turn.
Prompt ask_about_images(const Engine& engine, const std::vector<std::string>& files, const std::string& text) {
  Vision& vision = engine.vision();
  std::vector<PreparedImage> images;
  JsonOutput parts = JsonOutput::array();
  for (const std::string& file : files) {
    blame_on(file, [&] { images.push_back(vision.prepare(MappedFile(file).bytes())); });
    parts.push_back({{"type", "image"}});
  }
  parts.push_back({{"type", "text"}, {"text", text}});
  const ChatPrompt chat =
      engine.load_chat_template().render({JsonOutput::array({{{"role", "user"}, {"content", parts}}}), {}, {}});
  return with_images(chat.tokens, chat.image_places, std::move(images), engine.tokenizer(), vision);
}

struct InferenceCommand {
  Options options;
  std::optional<size_t> steps;
  bool ignores_end = false;
  std::vector<std::string> images;

  void add_flags(Flags& flags) {
    add_prompt_flags(flags, options);
    flags
        .add("--image", "FILE", "A JPEG or PNG to ask about; may be repeated",
             [&](const std::string& file) { images.push_back(file); })
        .repeats();
    flags.number<size_t>("--steps", "Tokens to generate (default: until the model ends its text)", steps, 1,
                         kMostTokens);
    flags.on_off("--ignore-eos", "Go on past the model's end tokens", ignores_end);
    add_engine_flags(flags, options);
    add_json_flag(flags, options);
    flags.accept_unused_distributed_llama_flags();
  }

  void run() const {
    const Clock::time_point start = Clock::now();
    const std::string text = read_prompt(options);
    Engine engine(options);
    Vision* vision = images.empty() ? nullptr : engine.load_vision();
    if (images.empty() && !options.chat_template.empty())
      notice("--chat-template has no effect on dllama inference without --image");
    Prompt prompt = images.empty() ? Prompt{engine.tokenizer().encode(text)} : ask_about_images(engine, images, text);
    const size_t size = prompt.tokens.size();
    check_prompt_size(options, engine.spec(), size);
    Scheduler& scheduler =
        engine.start({size + steps.value_or(kDefaultContext / 8), size + steps.value_or(kDefaultContext)});
    Result result{.prompt = prompt.tokens, .load_seconds = seconds_since(start)};

    const Interruptible interruptible;
    const std::string shown_text = vision != nullptr ? text + "\n" : text;
    try {
      continue_prompt(engine.tokenizer(), scheduler, std::move(prompt), result);
    } catch (const Error& failure) {
      print_text_so_far(result, shown_text, options, failure.what());
      throw;
    }
    if (vision != nullptr) result.vision = vision->figures();
    Supervisor& supervisor = scheduler.supervisor();
    if (!result.generation.tokens.empty()) {
      options.json ? print_result_as_json(result, options, supervisor.nodes(), supervisor.cluster())
                   : print_summary(result, shown_text, supervisor.nodes());
    }
    Interruptible::obey();
  }

  void continue_prompt(const Tokenizer& tokenizer, Scheduler& scheduler, Prompt prompt, Result& result) const {
    Utf8Stream characters;
    Request request{std::move(prompt), options.sampler, steps.value_or(SIZE_MAX), ignores_end};
    request.is_cancelled = [] { return Interruptible::signal() != 0; };
    request.on_token = [&](const Generated& generated) {
      const std::string text =
          tokenizer.is_end(generated.token) ? "" : characters.push(tokenizer.text_of(generated.token));
      result.text += text;
      if (!options.json) print_token_line(result.generation, text);
      return true;
    };
    generate(scheduler, std::move(request), result.generation);
    result.text += characters.finish();
    if (result.generation.ending.reason == Ending::Reason::FullContext)
      notice("Stopped because the context of {} tokens is full", scheduler.context());
  }
};

}  // namespace

extern const Subcommand kInference{
    "inference", "Continue a prompt, and time every token",
    "--model smollm2-360m --prompt \"Hello\" --steps 64\n"
    "--model smollm2-1.7b --prompt \"Hello\" --steps 64 --workers 192.168.1.2,192.168.1.3",
    define<InferenceCommand>};

}  // namespace dllama
