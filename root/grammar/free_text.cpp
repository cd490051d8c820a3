#include "root/grammar/free_text.h"

#include <map>
#include <optional>

#include "root/text/markers.h"

namespace dllama {
namespace {

using Id = Grammar::Id;

/// Makes a node for each state of the search that the reader does, so that the two agree on where free text ends.
class FreeText {
 public:
  FreeText(Grammar& grammar, const std::vector<Exit>& openings, const Exit& marker, Id end)
      : grammar_(grammar), openings_(openings), marker_(marker), end_(end) {}

  Id start() { return node_for({.openings = std::vector<std::optional<size_t>>(openings_.size(), 0)}); }

 private:
  /// How much of each pattern is matched.
  struct Search {
    std::vector<std::optional<size_t>> openings;
    size_t marker = 0;

    bool operator<(const Search& other) const {
      return std::tie(marker, openings) < std::tie(other.marker, other.openings);
    }
  };

  /// The exit that this byte completes, if any.
  const Exit* advance(Search& search, char byte) const {
    for (size_t index = 0; index < openings_.size(); ++index) {
      std::optional<size_t>& matched = search.openings[index];
      if (matched) matched = match_pattern(openings_[index].pattern, *matched, byte);
      if (matched == openings_[index].pattern.size()) return &openings_[index];
    }
    search.marker = seek_marker(marker_.pattern, search.marker, byte);
    return search.marker == marker_.pattern.size() ? &marker_ : nullptr;
  }

  Id after_byte(Search search, Symbol byte) {
    const Exit* exit = advance(search, static_cast<char>(byte));
    return exit == nullptr ? node_for(search) : exit->next;
  }

  /// A control token may come only to end the text.
  Id after_control(Search search, std::string_view text) const {
    for (const char byte : text) {
      if (const Exit* exit = advance(search, byte)) return exit->next;
    }
    return Grammar::kDead;
  }

  Id node_for(const Search& search) {
    const auto [node, is_new] = nodes_.try_emplace(search);
    if (!is_new) return node->second;
    node->second = grammar_.declare();
    Id ways = end_;
    for (Symbol low = 0, high = 0; low < kFirstMarker; low = ++high) {
      const Id next = after_byte(search, low);
      while (high + 1 < kFirstMarker && after_byte(search, high + 1) == next) ++high;
      ways = grammar_.either(ways, grammar_.range(low, high, next));
    }
    for (size_t index = 0; index < kMarkers.size(); ++index) {
      const Symbol symbol = kFirstMarker + index;
      ways = grammar_.either(ways, grammar_.range(symbol, symbol, after_control(search, kMarkers[index])));
    }
    return grammar_.define(node->second, ways);
  }

  Grammar& grammar_;
  const std::vector<Exit>& openings_;
  const Exit& marker_;
  Id end_;
  std::map<Search, Id> nodes_;
};

}  // namespace

Id free_text(Grammar& grammar, const std::vector<Exit>& openings, const Exit& marker, Id end) {
  return FreeText(grammar, openings, marker, end).start();
}

}  // namespace dllama
