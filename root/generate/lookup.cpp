#include "root/generate/lookup.h"

#include <algorithm>
#include <utility>

namespace dllama {
namespace {

constexpr size_t kLongestMatch = 32;
constexpr size_t kMostCandidates = 32;

}  // namespace

Lookup::Lookup(std::span<const Token> prompt) {
  for (const Token token : prompt) append(token);
  find_match();
}

size_t Lookup::kind_of(size_t length) {
  return length < 4 ? length - 2 : std::min<size_t>(std::bit_width(length) - 1, 4);
}

void Lookup::append(Token token) {
  const uint64_t pair = uint64_t{tokens_.empty() ? UINT32_MAX : tokens_.back()} << 32U | token;
  tokens_.push_back(token);
  earlier_.push_back(std::exchange(latest_[pair], tokens_.size()));
}

void Lookup::add(Token token) {
  const bool hit = length_ > 0 && tokens_[match_] == token;
  if (length_ > 0) rates_[kind_of(length_)].record(hit);
  append(token);
  match_ = hit ? match_ + 1 : 0;
  length_ = hit ? std::min(length_ + 1, kLongestMatch) : 0;
  find_match();
}

void Lookup::find_match() {
  size_t place = earlier_.back();
  for (size_t tried = 0; place != 0 && tried < kMostCandidates && length_ < kLongestMatch;
       ++tried, place = earlier_[place]) {
    size_t length = 2;
    while (length < std::min(place, kLongestMatch) &&
           tokens_[place - length - 1] == tokens_[tokens_.size() - length - 1])
      ++length;
    if (length <= length_) continue;
    match_ = place;
    length_ = length;
  }
}

std::vector<Token> Lookup::guess(size_t count) const {
  std::vector<Token> tokens;
  // A match that runs into the sequence's end is a loop.
  for (size_t index = 0; length_ > 0 && index < count; ++index)
    tokens.push_back(tokens_[match_ + index % (tokens_.size() - match_)]);
  return tokens;
}

}  // namespace dllama
