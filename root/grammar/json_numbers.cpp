#include "root/grammar/json_numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace dllama {
namespace {

using Id = Grammar::Id;

constexpr int kWholeDigits = 19;
constexpr int kDecimals = 17;

__int128 power_of_ten(int exponent) {
  __int128 power = 1;
  while (exponent-- > 0) power *= 10;
  return power;
}

/// The fewest units of the last place that are not below a bound, when read back as a double.
__int128 least_units(long double bound, bool is_exclusive, int decimals) {
  bound = std::clamp(bound, -1e20L, 1e20L);
  if (bound == std::trunc(bound) && (decimals == 0 || !is_exclusive)) {
    return static_cast<__int128>(bound) * power_of_ten(decimals) + (is_exclusive ? 1 : 0);
  }
  const auto least = is_exclusive ? std::nextafter(static_cast<double>(bound), HUGE_VAL) : static_cast<double>(bound);
  // The shortest spelling is the one that the schema's author meant: 0.1, and not 0.10000000000000001.
  std::array<char, 400> text{};
  const char* end = std::to_chars(text.begin(), text.end(), std::abs(least), std::chars_format::fixed).ptr;
  const std::string_view spelled(text.data(), end);
  const size_t point = std::min(spelled.find('.'), spelled.size());
  __int128 units = 0;
  for (size_t at = 0; at <= point + decimals; ++at) {
    if (at != point) units = units * 10 + (at < spelled.size() ? spelled[at] - '0' : 0);
  }
  const bool was_cut = spelled.size() > point + 1 + decimals;
  return least < 0 ? -units : units + (was_cut ? 1 : 0);
}

}  // namespace

Id JsonNumbers::integer(const std::vector<NumberBound>& bounds) { return within(bounds, 0, Grammar::kReturn); }

Id JsonNumbers::number(const std::vector<NumberBound>& bounds) {
  if (!bounds.empty()) return within(bounds, kDecimals, Grammar::kReturn);
  if (exponent_ == Grammar::kDead) {
    const Id second_digit = grammar_.either(Grammar::kReturn, grammar_.range('0', '9', Grammar::kReturn));
    const Id power = grammar_.range('0', '9', second_digit);
    const Id sign = grammar_.either(power, grammar_.one_of("+-", power));
    exponent_ = grammar_.either(Grammar::kReturn, grammar_.one_of("Ee", sign));
  }
  return within(bounds, kDecimals, exponent_);
}

Id JsonNumbers::within(const std::vector<NumberBound>& bounds, int decimals, Id next) {
  Units low = INT64_MIN * power_of_ten(decimals);
  Units high = INT64_MAX * power_of_ten(decimals);
  for (const NumberBound& bound : bounds) {
    if (bound.is_upper) {
      high = std::min(high, -least_units(-bound.value, bound.is_exclusive, decimals));
    } else {
      low = std::max(low, least_units(bound.value, bound.is_exclusive, decimals));
    }
  }
  const auto [rule, is_new] = rules_.try_emplace({low, high, decimals, next});
  if (is_new) {
    const Id negative = grammar_.text("-", magnitude(std::max<Units>(1, -high), -low, decimals, next));
    rule->second = grammar_.either(negative, magnitude(std::max<Units>(0, low), high, decimals, next));
  }
  return rule->second;
}

Id JsonNumbers::magnitude(Units low, Units high, int decimals, Id next) {
  Id ways = Grammar::kDead;
  for (int places = decimals + 1; places <= decimals + kWholeDigits; ++places) {
    const Digits digits{low, std::min(high, power_of_ten(places) - 1), places, decimals, next};
    if (digits.low <= digits.high) ways = grammar_.either(ways, first_digit(digits));
    low = std::max(low, power_of_ten(places));
  }
  return ways;
}

Id JsonNumbers::first_digit(const Digits& digits) {
  const Units unit = power_of_ten(digits.places - 1);
  const auto then = [&](Units first, Units last, Units low, Units high) {
    return grammar_.range('0' + first, '0' + last,
                          later_digits({low, high, digits.places - 1, digits.decimals, digits.next}));
  };
  const Units first = digits.low / unit;
  const Units last = digits.high / unit;
  if (first == last) return then(first, first, digits.low % unit, digits.high % unit);
  return grammar_.either({then(first, first, digits.low % unit, unit - 1), then(first + 1, last - 1, 0, unit - 1),
                          then(last, last, 0, digits.high % unit)});
}

Id JsonNumbers::later_digits(const Digits& digits) {
  if (digits.places == 0) return digits.next;
  const auto [node, is_new] = later_digits_.try_emplace(digits);
  if (is_new) {
    const Id more = grammar_.text(digits.places == digits.decimals ? "." : "", first_digit(digits));
    const bool may_stop = digits.places <= digits.decimals && digits.low == 0;
    node->second = grammar_.either(more, may_stop ? digits.next : Grammar::kDead);
  }
  return node->second;
}

}  // namespace dllama
