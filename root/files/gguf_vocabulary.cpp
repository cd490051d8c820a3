#include "root/files/gguf.h"
#include "root/text/families.h"

namespace dllama {
namespace {

TokenEntry read_token(std::string_view text, double type, bool sentence_piece) {
  const auto is = [&](GgufTokenType known) { return type == static_cast<int>(known); };
  if (is(GgufTokenType::Unknown) || is(GgufTokenType::Control)) return {std::string(text), TokenKind::Control};
  if (is(GgufTokenType::UserDefined)) return {std::string(text), TokenKind::Added};
  if (is(GgufTokenType::Unused)) return {};
  return read_merged_token(text, sentence_piece);
}

}  // namespace

Vocabulary read_gguf_vocabulary(const Gguf& gguf) {
  const std::string_view kind = gguf.text("tokenizer.ggml.model");
  if (kind != "llama" && kind != "gpt2") throw Error("the tokenizer '{}' is not supported", kind);
  Vocabulary vocabulary;
  vocabulary.sentence_piece = kind == "llama";

  const std::vector<std::string_view> texts = gguf.texts("tokenizer.ggml.tokens");
  std::vector<double> types = gguf.numbers("tokenizer.ggml.token_type");
  std::vector<double> scores = gguf.numbers("tokenizer.ggml.scores");
  types.resize(texts.size(), 1);
  scores.resize(texts.size());
  for (size_t id = 0; id < texts.size(); ++id) {
    vocabulary.tokens.push_back(read_token(texts[id], types[id], vocabulary.sentence_piece));
    vocabulary.tokens.back().score = static_cast<float>(scores[id]);
  }

  if (vocabulary.sentence_piece) {
    vocabulary.begin_token = 1;
    vocabulary.adds_begin_token = true;
  } else {
    if (!gguf.has("tokenizer.ggml.merges")) throw Error("the tokenizer has no merges");
    vocabulary.merges.emplace();
    for (const std::string_view merge : gguf.texts("tokenizer.ggml.merges")) {
      vocabulary.merges->push_back(read_merge(merge, false));
    }
    const std::string_view family = gguf.text("tokenizer.ggml.pre", "default");
    apply_family(family == "default" ? recognize_family(vocabulary) : family, vocabulary);
  }
  if (gguf.count("tokenizer.ggml.add_space_prefix", vocabulary.sentence_piece) != 0) {
    vocabulary.space_prefix = vocabulary.sentence_piece ? SpacePrefix::Always : SpacePrefix::WhereMissing;
  }

  vocabulary.adds_begin_token = gguf.count("tokenizer.ggml.add_bos_token", vocabulary.adds_begin_token) != 0;
  if (gguf.has("tokenizer.ggml.bos_token_id")) vocabulary.begin_token = gguf.count("tokenizer.ggml.bos_token_id");
  for (const char* key : kGgufEndKeys) {
    if (gguf.has(key)) vocabulary.end_tokens.push_back(gguf.count(key));
  }
  vocabulary.chat_template = gguf.text("tokenizer.chat_template", "");
  return vocabulary;
}

}  // namespace dllama
