// Compares a tokenizer with the ids that tests/data/make_expected.py recorded from Hugging Face's.
#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "common/system/random.h"
#include "root/text/tokenizer.h"
#include "tests/support/model_writers.h"

namespace dllama {

/// The strings are put together from a list of fragments, as the script does it, and each has one byte of checksum.
inline void expect_recorded_tokens(const Tokenizer& tokenizer, const std::string& name) {
  const nlohmann::json expected = nlohmann::json::parse(read_file(DLLAMA_TEST_DATA "/expected.json"));
  const std::vector<std::string> fragments = expected["fragments"];
  const std::string checksums = expected["token_checksums"][name];
  ASSERT_GE(checksums.size() / 2, 3000);
  for (size_t index = 0; index < checksums.size() / 2; ++index) {
    const uint64_t key = derive_key(0, index);
    std::string text;
    for (size_t part = 0; part <= key % 12; ++part) text += fragments[derive_key(key, part) % fragments.size()];
    uint64_t checksum = 0;
    for (const Token token : tokenizer.encode(text)) checksum = derive_key(checksum, token);
    ASSERT_EQ(checksum % 256, std::stoul(checksums.substr(2 * index, 2), nullptr, 16))
        << name << ": " << nlohmann::json(text);
  }
}

}  // namespace dllama
