#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/model/spec.h"

namespace dllama {

/// How often a kind of guess has been right of late.
class HitRate {
 public:
  explicit HitRate(double assumed) : hits_(assumed * tries_) {}

  [[nodiscard]] double chance() const { return hits_ / tries_; }

  void record(bool hit) {
    constexpr double kMemory = 0.95;
    hits_ = kMemory * hits_ + (hit ? 1 : 0);
    tries_ = kMemory * tries_ + 1;
  }

 private:
  double tries_ = 4;
  double hits_;
};

/// Guesses that a sequence goes on as it did after the longest earlier match of its end. It checks its guess against
/// every new token, tried or not, so it learns how far to trust itself at no cost.
class Lookup {
 public:
  explicit Lookup(std::span<const Token> prompt);

  void add(Token token);

  /// Empty without a match.
  [[nodiscard]] std::vector<Token> guess(size_t count) const;
  /// That the `index`th guessed token is right if those before it are.
  [[nodiscard]] double chance(size_t index) const {
    return length_ == 0 ? 0 : rates_[kind_of(length_ + index)].chance();
  }

 private:
  static size_t kind_of(size_t length);
  void append(Token token);
  void find_match();

  std::vector<Token> tokens_;
  /// A place is the index after a pair of tokens. For each place the one before with the same pair, or 0.
  std::vector<uint32_t> earlier_{0};
  std::unordered_map<uint64_t, uint32_t> latest_;
  size_t match_ = 0;
  size_t length_ = 0;
  /// For matches of 2, 3, 4 to 7, 8 to 15, and more tokens.
  std::array<HitRate, 5> rates_{HitRate(0.2), HitRate(0.4), HitRate(0.6), HitRate(0.8), HitRate(0.9)};
};

}  // namespace dllama
