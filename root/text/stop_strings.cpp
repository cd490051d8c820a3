#include "root/text/stop_strings.h"

#include <algorithm>

namespace dllama {

size_t StopStrings::Stop::extended(size_t size, char byte) const {
  while (size > 0 && text[size] != byte) size = borders[size];
  return text[size] == byte ? size + 1 : 0;
}

StopStrings::StopStrings(const std::vector<std::string>& stops) {
  for (const std::string& text : stops) {
    if (text.empty()) continue;
    Stop stop{text, {0, 0}};
    for (size_t at = 1; at < text.size(); ++at) stop.borders.push_back(stop.extended(stop.borders[at], text[at]));
    stops_.push_back(std::move(stop));
  }
}

std::string_view StopStrings::held() const {
  std::string_view longest;
  for (const Stop& stop : stops_) {
    if (stop.matched > longest.size()) longest = std::string_view(stop.text).substr(0, stop.matched);
  }
  return longest;
}

std::string StopStrings::push(char byte) {
  const std::string_view before = held();
  size_t found = 0;
  for (Stop& stop : stops_) {
    stop.matched = stop.extended(stop.matched, byte);
    if (stop.matched == stop.text.size()) found = std::max(found, stop.matched);
  }
  const size_t kept = found > 0 ? found : held().size();
  std::string released(before.substr(0, before.size() + 1 - kept));
  if (kept == 0) released += byte;
  if (found > 0) {
    stopped_ = true;
    stops_.clear();
  }
  return released;
}

std::string StopStrings::flush() {
  std::string rest(held());
  for (Stop& stop : stops_) stop.matched = 0;
  return rest;
}

}  // namespace dllama
