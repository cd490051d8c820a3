#include "tools/dllama/units.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <map>
#include <sstream>

#include "common/model/plan.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

using Units = std::map<std::string, double>;

double parse_quantity(std::string_view text, const Units& units, std::string_view example) {
  double value = -1;
  std::string unit(std::from_chars(text.data(), text.data() + text.size(), value).ptr, text.data() + text.size());
  std::erase(unit, ' ');
  unit = lower_case(unit);
  if (unit.ends_with("/s")) unit.resize(unit.size() - 2);
  if (value == 0) return 0;
  if (!(value > 0 && value <= 1e6) || !units.contains(unit))
    throw UsageError("'{}' should look like {}", text, example);
  return value * units.at(unit);
}

double parse_delay(std::string_view text) {
  return parse_quantity(text, {{"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}}, "100us or 2ms");
}

double parse_rate(std::string_view text) {
  const double rate = parse_quantity(text, {{"mbit", 1e6 / 8}, {"gbit", 1e9 / 8}}, "100mbit or 1gbit");
  if (rate == 0) throw UsageError("a link's rate cannot be 0");
  return rate;
}

}  // namespace

std::vector<std::string> split_list(std::string_view text) {
  std::string spaced(text);
  for (const char* separator : {",", ";", "\uFEFF", "\u00A0", "\u200B"}) spaced = replace_all(spaced, separator, " ");
  std::istringstream words(spaced);
  return {std::istream_iterator<std::string>(words), {}};
}

uint64_t parse_bytes(std::string_view text) {
  Units units;
  double factor = 1;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    factor *= 1024;
    for (const char* ending : {"", "b", "ib"}) units[letter + ending] = factor;
  }
  return static_cast<uint64_t>(parse_quantity(text, units, "512MB or 8GB"));
}

std::string parse_key(std::string_view text) {
  std::string key = lower_case(std::string(text));
  if (!is_fingerprint(key)) throw UsageError("'{}' is not a key as dllama info shows it", text);
  return key;
}

LinkSpeed parse_link(std::string_view text) {
  const std::vector<std::string> parts = split_list(text);
  if (parts.size() != 2) throw UsageError("'{}' should look like 100us,1gbit", text);
  return {parse_delay(parts[0]), parse_rate(parts[1])};
}

Survey parse_machines(std::string_view text) {
  std::map<std::string, std::string> values{{"memory", ""},      {"read", ""},      {"gops", ""},
                                            {"delay", "100us"},  {"rate", "1gbit"}, {"count", "1"},
                                            {"gpu-memory", "0"}, {"gpu-read", "0"}, {"gpu-gops", "0"}};
  for (const std::string& part : split_list(text)) {
    const std::string key = part.substr(0, part.find('='));
    if (!values.contains(key) || key == part) {
      throw UsageError("'{}' should set memory, read, gops, delay, rate, count, gpu-memory, gpu-read or gpu-gops",
                       part);
    }
    values[key] = part.substr(key.size() + 1);
  }
  for (const auto& [key, value] : values) {
    if (value.empty()) throw UsageError("'{}' does not set {}", text, key);
  }
  // An operation is a multiply or an add.
  const auto speed_of = [&](const char* read, const char* gops) {
    return NodeSpeed{static_cast<double>(parse_bytes(values[read])), parse_quantity(values[gops], {{"", 0.5e9}}, "80")};
  };
  const NodeSpeed speed = speed_of("read", "gops");
  const NodeSpeed gpu_speed = speed_of("gpu-read", "gpu-gops");
  const uint64_t gpu_memory = parse_bytes(values["gpu-memory"]);
  if ((gpu_memory > 0) != gpu_speed.is_known())
    throw UsageError("'{}' needs gpu-memory, gpu-read and gpu-gops together", text);
  const auto count = static_cast<size_t>(parse_quantity(values["count"], {{"", 1}}, "4"));
  if (!speed.is_known() || count == 0 || count > kMostRanks) {
    throw UsageError("'{}' needs speeds above 0 and a count from 1 to {}", text, kMostRanks);
  }
  const LinkSpeed link{parse_delay(values["delay"]), parse_rate(values["rate"])};
  return Survey(count, {"", parse_bytes(values["memory"]), speed, speed, link, gpu_memory, gpu_speed});
}

}  // namespace dllama
