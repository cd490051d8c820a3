#include <algorithm>

#include "root/files/dllama_files.h"
#include "root/text/families.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

enum Key : int32_t {
  kSize = 1,
  kBegin = 3,
  kEnd,
  kChatEnd = 6,
  kTemplateBytes,
  kStopBytes,
  kEndCount,
  kAddsBegin,
};

/// Where SentencePiece's 256 byte tokens can start, after its control tokens. Mistral's byte-level vocabulary, which
/// looks alike, has them at 1000.
constexpr Range kFirstByteIds{3, 1000};

struct Header {
  size_t size = 0;
  int32_t begin = -1;
  std::vector<int32_t> ends;
  std::optional<bool> adds_begin;
  std::string_view chat_template;
};

Header read_header(ByteReader& reader) {
  Header result;
  if (reader.read<uint32_t>() == kOldDllamaTokenizerMagic) {
    result.size = reader.read<uint32_t>();
    reader.read<int32_t>();  // the longest token
    result.begin = reader.read<int32_t>();
    result.ends = {reader.read<int32_t>()};
    reader.read<int32_t>();  // the padding token
    return result;
  }
  const KeyedHeader header(reader, kAddsBegin);
  result = {header.size(kSize), header.get(kBegin, -1), {header.get(kEnd, -1), header.get(kChatEnd, -1)}};
  if (header.has(kAddsBegin)) result.adds_begin = header.get(kAddsBegin) != 0;
  result.chat_template = reader.text(header.size(kTemplateBytes));
  reader.take(header.size(kStopBytes));
  ByteReader ends(reader.take(header.size(kEndCount), sizeof(int32_t)));
  while (ends.left() > 0) result.ends.push_back(ends.read<int32_t>());
  return result;
}

/// Converters write byte tokens as raw bytes or spell them out.
std::optional<size_t> find_byte_tokens(const std::vector<TokenEntry>& tokens) {
  for (size_t first = kFirstByteIds.begin; first + 256 <= tokens.size() && first < kFirstByteIds.end; ++first) {
    const auto is_byte = [&](size_t byte) {
      const std::string& text = tokens[first + byte].text;
      return text.size() == 1 ? text[0] == static_cast<char>(byte) : spelled_byte(text) == static_cast<char>(byte);
    };
    size_t count = 0;
    while (count < 256 && is_byte(count)) ++count;
    if (count == 256) return first;
  }
  return std::nullopt;
}

void mark_sentence_piece(Vocabulary& vocabulary, size_t first_byte) {
  vocabulary.sentence_piece = true;
  vocabulary.space_prefix = SpacePrefix::Always;
  vocabulary.adds_begin_token = true;
  for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
    TokenEntry& token = vocabulary.tokens[id];
    if (id < first_byte) {
      token = {replace_all(token.text, "\n", ""), TokenKind::Control};
    } else if (id < first_byte + 256) {
      token = {{static_cast<char>(id - first_byte)}, TokenKind::Byte};
    } else {
      token.text = unescape_token(token.text, true);
    }
  }
}

void mark_byte_level(Vocabulary& vocabulary) {
  apply_family(recognize_family(vocabulary), vocabulary);
  std::vector<TokenEntry>& tokens = vocabulary.tokens;
  // Special tokens either come before the single bytes, or run from the begin token to the end.
  auto first = tokens.begin();
  auto last = std::find_if(first, tokens.end(), [](const TokenEntry& token) { return token.text.size() == 1; });
  if (first == last && vocabulary.begin_token < tokens.size()) {
    first += vocabulary.begin_token.value_or(tokens.size());
    last = tokens.end();
  }
  std::for_each(first, last, [](TokenEntry& token) {
    const bool printed = token.text.ends_with("think>") || token.text.ends_with("tool_call>");
    token.kind = printed ? TokenKind::Added : TokenKind::Control;
  });
}

}  // namespace

Vocabulary read_dllama_tokenizer(const MappedFile& file) {
  ByteReader reader(file.bytes());
  const Header header = read_header(reader);
  if (header.size > kLargestVocabulary) throw Error("the file is damaged: it claims {} tokens", header.size);
  Vocabulary vocabulary{.chat_template = std::string(header.chat_template)};
  for (size_t id = 0; id < header.size; ++id) {
    const auto score = reader.read<float>();
    vocabulary.tokens.push_back({std::string(reader.text(reader.read<uint32_t>())), TokenKind::Normal, score});
  }
  if (header.begin >= 0) vocabulary.begin_token = header.begin;
  for (const int32_t end : header.ends) {
    if (end >= 0) vocabulary.end_tokens.push_back(end);
  }
  if (const auto first_byte = find_byte_tokens(vocabulary.tokens); first_byte && vocabulary.tokens[0].text == "<unk>") {
    mark_sentence_piece(vocabulary, *first_byte);
  } else {
    mark_byte_level(vocabulary);
  }
  vocabulary.adds_begin_token = header.adds_begin.value_or(vocabulary.adds_begin_token);
  return vocabulary;
}

}  // namespace dllama
