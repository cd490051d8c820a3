#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "root/grammar/grammar.h"

namespace dllama {

struct NumberBound {
  /// Wide enough for any 64-bit integer.
  long double value;
  bool is_upper;
  bool is_exclusive;
};

/// Rules for JSON numbers, whose whole part fits 64 bits with a sign.
class JsonNumbers {
 public:
  explicit JsonNumbers(Grammar& grammar) : grammar_(grammar) {}

  Grammar::Id integer(const std::vector<NumberBound>& bounds);
  /// With up to 17 decimal places, and an exponent only if there are no bounds.
  Grammar::Id number(const std::vector<NumberBound>& bounds);

 private:
  /// A count of units in the last decimal place.
  using Units = __int128;

  /// The values from `low` to `high` of the digits still to come, of which the last `decimals` follow a point.
  struct Digits {
    Units low;
    Units high;
    int places;
    int decimals;
    Grammar::Id next;

    [[nodiscard]] auto key() const { return std::tie(low, high, places, decimals, next); }
    bool operator<(const Digits& other) const { return key() < other.key(); }
  };

  Grammar::Id within(const std::vector<NumberBound>& bounds, int decimals, Grammar::Id next);
  Grammar::Id magnitude(Units low, Units high, int decimals, Grammar::Id next);
  Grammar::Id first_digit(const Digits& digits);
  Grammar::Id later_digits(const Digits& digits);

  Grammar& grammar_;
  std::map<Digits, Grammar::Id> later_digits_;
  std::map<std::tuple<Units, Units, int, Grammar::Id>, Grammar::Id> rules_;
  Grammar::Id exponent_ = Grammar::kDead;
};

}  // namespace dllama
