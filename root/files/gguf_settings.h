// The key and value pairs of a GGUF file that is being written.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "root/text/vocabulary.h"

namespace dllama {

template <class T>
void append_gguf(std::string& bytes, const T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    append_gguf<uint64_t>(bytes, std::string_view(value).size());
    bytes += value;
  } else {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

struct GgufSettings {
  std::string bytes;
  uint64_t count = 0;

  template <class T>
  void add(std::string_view key, const T& value) {
    start(key, type_of<T>());
    append_gguf(bytes, value);
  }

  template <class T>
  void add(std::string_view key, const std::vector<T>& values) {
    start(key, 9);
    append_gguf(bytes, type_of<T>());
    append_gguf<uint64_t>(bytes, values.size());
    for (const T& value : values) append_gguf(bytes, value);
  }

 private:
  template <class T>
  static uint32_t type_of() {
    static_assert(sizeof(T) == 4 || std::is_same_v<T, bool> || std::is_convertible_v<T, std::string_view>);
    return std::is_same_v<T, uint32_t>  ? 4
           : std::is_same_v<T, int32_t> ? 5
           : std::is_same_v<T, float>   ? 6
           : std::is_same_v<T, bool>    ? 7
                                        : 8;
  }

  void start(std::string_view key, uint32_t type) {
    ++count;
    append_gguf(bytes, key);
    append_gguf(bytes, type);
  }
};

/// Padded to `size` tokens.
void add_vocabulary(GgufSettings& settings, const Vocabulary& vocabulary, size_t size);

}  // namespace dllama
