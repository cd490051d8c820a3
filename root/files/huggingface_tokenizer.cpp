#include <algorithm>
#include <ranges>

#include "root/files/huggingface.h"
#include "root/files/json_file.h"
#include "root/files/open.h"
#include "root/files/template_source.h"
#include "root/text/families.h"

namespace dllama {
namespace {

/// The steps of a pipeline stage, which is null, one step, or a Sequence that lists its steps under `list_key`.
std::vector<const Json*> steps_of(const Json& stage, const char* list_key) {
  std::vector<const Json*> steps;
  for (std::vector<const Json*> stack{&stage}; !stack.empty();) {
    const Json* step = stack.back();
    stack.pop_back();
    if (member(*step, "type") == "Sequence") {
      const Json& list = member(*step, list_key);
      std::ranges::for_each(std::views::reverse(list), [&](const Json& inner) { stack.push_back(&inner); });
    } else if (!step->is_null()) {
      steps.push_back(step);
    }
  }
  return steps;
}

void read_normalizer(const Json& step, Vocabulary& vocabulary) {
  const auto type = setting<std::string>(step, "type");
  if (type == "NFC") {
    vocabulary.normalizes_to_nfc = true;
  } else if (type == "Prepend" && member(step, "prepend") == "▁") {
    vocabulary.space_prefix = SpacePrefix::Always;
  } else if (type == "Replace" && member(member(step, "pattern"), "String") == " " && member(step, "content") == "▁") {
    vocabulary.sentence_piece = true;
  } else {
    throw Error("the normalizer '{}' is not supported", type);
  }
}

/// Returns whether the step is the one that makes the tokenizer byte-level.
bool read_pre_tokenizer(const Json& step, Vocabulary& vocabulary) {
  const auto type = setting<std::string>(step, "type");
  std::vector<std::string>& patterns = vocabulary.split_patterns;
  if (type == "ByteLevel" && (patterns.empty() || !setting<bool>(step, "add_prefix_space", true))) {
    if (setting<bool>(step, "add_prefix_space", true)) vocabulary.space_prefix = SpacePrefix::WhereMissing;
    if (setting<bool>(step, "use_regex", true)) patterns.emplace_back(kGpt2Pattern);
  } else if (type == "Digits") {
    patterns.emplace_back(setting<bool>(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Split" && member(step, "behavior") == "Isolated" && member(step, "pattern").contains("Regex")) {
    patterns.push_back(setting<std::string>(member(step, "pattern"), "Regex"));
  } else if (type == "Split" && vocabulary.sentence_piece && member(member(step, "pattern"), "String") == " ") {
    // Gemma's. It never matches, since the normalizer has replaced every space.
  } else if (type == "Metaspace" && member(step, "replacement") == "▁" && patterns.empty()) {
    vocabulary.sentence_piece = true;
    const auto scheme = setting<std::string>(step, "prepend_scheme",
                                             setting<bool>(step, "add_prefix_space", true) ? "always" : "never");
    if (scheme != "never" && vocabulary.space_prefix == SpacePrefix::Never) {
      vocabulary.space_prefix = scheme == "first" ? SpacePrefix::FirstWhereMissing : SpacePrefix::WhereMissing;
    }
    if (setting<bool>(step, "split", true)) patterns.emplace_back(" [^ ]*");
  } else {
    throw Error("the pre-tokenizer '{}' is not supported with these settings", type);
  }
  return type == "ByteLevel";
}

void read_splitting(const Json& tokenizer, Vocabulary& vocabulary) {
  for (const Json* step : steps_of(member(tokenizer, "normalizer"), "normalizers")) read_normalizer(*step, vocabulary);
  bool byte_level = false;
  for (const Json* step : steps_of(member(tokenizer, "pre_tokenizer"), "pretokenizers")) {
    if (byte_level) throw Error("a pre-tokenizer after ByteLevel is not supported");
    byte_level = read_pre_tokenizer(*step, vocabulary);
  }
  if (byte_level == vocabulary.sentence_piece ||
      vocabulary.sentence_piece != setting<bool>(member(tokenizer, "model"), "byte_fallback", false)) {
    throw Error("the tokenizer is neither byte-level nor SentencePiece with byte fallback");
  }
}

TokenEntry& entry_at(Vocabulary& vocabulary, size_t id) {
  if (id >= kLargestVocabulary) throw Error("the token id {} is too large", id);
  vocabulary.tokens.resize(std::max(vocabulary.tokens.size(), id + 1));
  return vocabulary.tokens[id];
}

void read_tokens(const Json& tokenizer, Vocabulary& vocabulary) {
  const Json& model = member(tokenizer, "model");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!setting<std::string>(model, affix, "").empty()) throw Error("a tokenizer with a {} is not supported", affix);
  }
  vocabulary.takes_whole_words = setting<bool>(model, "ignore_merges", false);
  const bool sentence_piece = vocabulary.sentence_piece;
  for (const auto& [text, id] : model.at("vocab").items()) {
    if (!id.is_number_unsigned()) throw Error("the id of the token {:.40} cannot be {:.40}", text, id.dump());
    entry_at(vocabulary, id.get<size_t>()) = read_merged_token(text, sentence_piece);
  }
  auto& merges = vocabulary.merges.emplace();
  for (const Json& merge : model.at("merges")) {
    const auto side = [&](size_t index) { return unescape_token(merge.at(index).get<std::string>(), sentence_piece); };
    merges.push_back(merge.is_string() ? read_merge(merge.get<std::string>(), sentence_piece)
                                       : std::pair(side(0), side(1)));
  }
  for (const Json& token : member(tokenizer, "added_tokens")) {
    const auto text = setting<std::string>(token, "content");
    if (setting<bool>(token, "single_word", false)) throw Error("the single-word token {} is not supported", text);
    const bool is_special = setting<bool>(token, "special", false);
    TokenEntry& entry = entry_at(vocabulary, setting<size_t>(token, "id"));
    // Gemma lists its runs of spaces here too, spelled "▁▁". Real spaces reach them only by merging.
    if (sentence_piece && !is_special && entry.text != text && entry.text == unescape_token(text, true)) continue;
    entry = {text, is_special ? TokenKind::Control : TokenKind::Added, 0, setting<bool>(token, "lstrip", false),
             setting<bool>(token, "rstrip", false)};
  }
}

/// `name` is a token's text, or an object that has it as its content.
std::optional<Token> find_token(const Vocabulary& vocabulary, const Json& name) {
  const Json& text = name.is_object() ? member(name, "content") : name;
  for (Token id = 0; text.is_string() && id < vocabulary.tokens.size(); ++id) {
    if (vocabulary.tokens[id].text == text.get_ref<const std::string&>()) return id;
  }
  return std::nullopt;
}

Json optional_json(const FileFinder& find, const char* name) {
  const std::optional<Path> path = find(name);
  return path ? read_json_object(*path) : Json();
}

std::string read_chat_template(const Json& settings, const FileFinder& find) {
  if (const std::optional<Path> path = find("chat_template.jinja")) return read_template_file(*path);
  const std::string source = chat_template_in(settings);
  return source.empty() ? chat_template_in(optional_json(find, "chat_template.json")) : source;
}

void read_begin_and_ends(const Json& tokenizer, const Json& settings, const FileFinder& find, Vocabulary& vocabulary) {
  for (const Json* step : steps_of(member(tokenizer, "post_processor"), "processors")) {
    if (member(*step, "type") != "TemplateProcessing") continue;
    vocabulary.begin_token = find_token(vocabulary, member(member(step->at("single").at(0), "SpecialToken"), "id"));
  }
  vocabulary.adds_begin_token = vocabulary.begin_token || setting<bool>(settings, "add_bos_token", false);
  if (!vocabulary.begin_token) vocabulary.begin_token = find_token(vocabulary, member(settings, "bos_token"));

  if (const auto end = find_token(vocabulary, member(settings, "eos_token"))) vocabulary.end_tokens.push_back(*end);
  for (const char* name : {"config.json", "generation_config.json"}) {
    const Json config = optional_json(find, name);
    // A single number is iterated as a list of one.
    for (const Json& end : member(config, "eos_token_id")) {
      if (!end.is_number_integer()) throw Error("eos_token_id in {} cannot be {:.40}", name, end.dump());
      vocabulary.end_tokens.push_back(end.get<Token>());
    }
  }
}

}  // namespace

Vocabulary read_huggingface_tokenizer(const FileFinder& find) {
  const std::optional<Path> path = find("tokenizer.json");
  if (!path) throw Error("it has no tokenizer.json");
  const Json tokenizer = read_json_object(*path);
  if (const auto type = setting<std::string>(member(tokenizer, "model"), "type", "BPE"); type != "BPE") {
    throw Error("the tokenizer '{}' is not supported", type);
  }
  if (!member(tokenizer, "model").contains("vocab") || !member(tokenizer, "model").contains("merges")) {
    throw Error("{} lists no tokens and merges, as a tokenizer.json does", path->filename().string());
  }
  Vocabulary vocabulary;
  blame_on(path->filename(), [&] {
    read_splitting(tokenizer, vocabulary);
    read_tokens(tokenizer, vocabulary);
  });
  const Json settings = optional_json(find, "tokenizer_config.json");
  read_begin_and_ends(tokenizer, settings, find, vocabulary);
  vocabulary.chat_template = read_chat_template(settings, find);
  return vocabulary;
}

}  // namespace dllama
