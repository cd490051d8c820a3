#include "common/system/report.h"
#include "root/api/routes.h"
#include "tools/dllama/engine.h"

namespace dllama {
namespace {

/// Clients are not told where a file lies.
std::string model_name(const std::string& source) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::is_directory(source, ignored)) return fs::canonical(source).filename();
  return fs::exists(source, ignored) ? Path(source).stem().string() : source;
}

/// A model without one can still continue texts.
std::optional<ChatTemplate> chat_template_if_any(const Engine& engine, const Options& options) {
  try {
    return engine.load_chat_template();
  } catch (const Error& failure) {
    if (!options.chat_template.empty()) throw;
    notice("Only /v1/completions will work: {}", failure.what());
    return std::nullopt;
  }
}

struct ServeCommand {
  Options options;
  Address address{"127.0.0.1", 8080};
  Access access;

  void add_flags(Flags& flags) {
    add_listen_flags(flags, address, "The address to listen on (default: 127.0.0.1); any but loopback needs a key");
    flags.add("--api-key", "KEY", "What clients must send (default: DLLAMA_API_KEY, or one that is made if needed)",
              [&](const std::string& value) { access.key = parse_api_key(value); });
    flags
        .add("--allow-origin", "ORIGIN", "A web site that may call from a browser; may be repeated",
             [&](const std::string& value) { access.origins.push_back(parse_origin(value)); })
        .repeats();
    add_engine_flags(flags, options);
    flags.accept_unused_distributed_llama_flags();
  }

  void choose_key(const Address& bound) {
    if (!access.key.empty()) return;
    if (const std::optional<std::string> key = environment("DLLAMA_API_KEY")) {
      access.key = parse_api_key(*key);
    } else if (!is_loopback(bound.host)) {
      access.key = kept_api_key();
      notice("API key: {}", access.key);
    }
  }

  void run() {
    const Listener listener(address);  // first, so that a port in use shows before a long load
    choose_key(listener.address());
    Engine engine(options);
    Vision* vision = engine.load_vision();
    const std::optional<ChatTemplate> chat_template = chat_template_if_any(engine, options);
    const ServedModel model{model_name(options.model), engine.tokenizer(), chat_template ? &*chat_template : nullptr,
                            vision};

    Dispatcher dispatcher(engine.start(), {.model = model.name, .has_vision = vision != nullptr}, share_of);
    Routes routes({access, options.sampler, options.has_seed}, model, dispatcher);
    const HttpServer server(listener, routes);
    notice("Listening on {}", listener.address().text());
    for (const Address& reachable : listener.reachable_addresses())
      notice("Chat at http://{0}/ or give clients http://{0}/v1", reachable.text());
    dispatcher.run();
  }
};

}  // namespace

extern const Subcommand kServe{"serve", "Serve OpenAI's API and a chat page",
                               "--model smollm2-360m\n"
                               "--model smollm2-1.7b --workers 192.168.1.2,192.168.1.3 --host 0.0.0.0",
                               define<ServeCommand>, true};

}  // namespace dllama
