// distributed-llama's model (.m) and tokenizer (.t) files.
#pragma once

#include <map>

#include "root/files/byte_reader.h"
#include "root/files/model.h"
#include "root/text/vocabulary.h"

namespace dllama {

inline constexpr uint32_t kDllamaModelMagic = 0xA00ABCD;
inline constexpr uint32_t kDllamaTokenizerMagic = 0x567124;
inline constexpr uint32_t kOldDllamaTokenizerMagic = 0x567123;

/// The key and value pairs that follow either file's magic.
class KeyedHeader {
 public:
  /// Throws Error for a key above `last_key`, since it could change what the file means.
  KeyedHeader(ByteReader& reader, int32_t last_key) {
    const auto size = reader.read<uint32_t>();
    if (size % 8 != 0 || size > 4096) throw Error("the file is damaged: its header claims {} bytes", size);
    while (reader.offset() < size) {
      const auto key = reader.read<int32_t>();
      if (key < 0 || key > last_key) throw Error("the header key {} is not supported", key);
      values_[key] = reader.read<int32_t>();
    }
  }

  [[nodiscard]] bool has(int32_t key) const { return values_.contains(key); }
  [[nodiscard]] int32_t get(int32_t key, int32_t fallback = 0) const { return has(key) ? values_.at(key) : fallback; }
  /// Negative values come out too large for any limit.
  [[nodiscard]] size_t size(int32_t key) const { return static_cast<uint32_t>(get(key)); }

 private:
  std::map<int32_t, int32_t> values_;
};

Model read_dllama_model(const MappedFile& file);
Vocabulary read_dllama_tokenizer(const MappedFile& file);

}  // namespace dllama
