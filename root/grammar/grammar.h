#pragma once

#include <cstdint>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace dllama {

/// A byte, or kFirstMarker plus an index in kMarkers for a control token.
using Symbol = uint16_t;
inline constexpr Symbol kFirstMarker = 256;

/// A nondeterministic automaton with calls. It is built from the end: each method makes a node that goes on to `next`.
/// A rule is a node from which every path reads a symbol before it calls or returns, and ends at kReturn.
class Grammar {
 public:
  using Id = uint32_t;
  enum class Kind : uint8_t { Dead, Return, End, Read, Either, Call };
  struct Node {
    Kind kind;
    /// What Read takes, inclusive.
    Symbol low = 0;
    Symbol high = 0;
    Id next = 0;
    /// Either's second way, or Call's rule.
    Id other = 0;
  };

  static constexpr Id kDead = 0;
  static constexpr Id kReturn = 1;
  /// The answer may end.
  static constexpr Id kEnd = 2;
  static constexpr size_t kMostSteps = 500'000;

  Id range(Symbol low, Symbol high, Id next);
  Id one_of(std::string_view bytes, Id next);
  Id text(std::string_view bytes, Id next);
  /// Any of the texts. Those that start alike share nodes, so a long list costs no more to follow than a short one.
  Id one_text_of(const std::set<std::string>& texts, Id next);
  Id either(Id first, Id second);
  Id either(std::initializer_list<Id> ways);
  Id call(Id rule, Id next);

  /// A node that can be used before it is defined, as loops and recursion need.
  Id declare();
  Id define(Id declared, Id meaning);

  /// Counts work against kMostSteps, as each new node does, and throws Error past it.
  void spend(size_t steps);

  /// Makes Dead each node from which no text leads to an end, so that whatever has been read can be finished.
  void prune();

  [[nodiscard]] const Node& operator[](Id id) const { return nodes_[id]; }

 private:
  Id add(Node node);

  std::vector<Node> nodes_{{Kind::Dead}, {Kind::Return}, {Kind::End}};
  size_t steps_ = 0;
};

}  // namespace dllama
