#include "tools/dllama/setup.h"

namespace dllama {
namespace {

struct TokenizeCommand {
  Options options;

  void add_flags(Flags& flags) {
    add_model_flag(flags, options);
    add_tokenizer_flag(flags, options);
    add_prompt_flags(flags, options);
    add_json_flag(flags, options);
  }

  void run() const;
};

void TokenizeCommand::run() const {
  const std::string text = read_prompt(options);
  const std::vector<Token> tokens = load_tokenizer(options, nullptr)->encode(text);
  std::string list;
  for (const Token token : tokens)
    list.append(list.empty() ? "" : options.json ? ", " : " ").append(std::to_string(token));
  options.json ? fmt::print("{{\"tokens\": [{}]}}\n", list) : fmt::print("{}\n", list);
}

}  // namespace

extern const Subcommand kTokenize{"tokenize", "Show a text's token ids", "--model smollm2-360m --prompt \"Hello\"",
                                  define<TokenizeCommand>};

}  // namespace dllama
