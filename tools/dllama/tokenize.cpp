#include "tools/dllama/setup.h"

namespace dllama {

void run_tokenize(const Options& options) {
  const std::string text = read_prompt(options);
  const std::vector<Token> tokens = load_tokenizer(options, nullptr)->encode(text);
  std::string list;
  for (const Token token : tokens)
    list.append(list.empty() ? "" : options.json ? ", " : " ").append(std::to_string(token));
  options.json ? fmt::print("{{\"tokens\": [{}]}}\n", list) : fmt::print("{}\n", list);
}

}  // namespace dllama
