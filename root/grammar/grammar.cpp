#include "root/grammar/grammar.h"

#include <algorithm>

#include "common/system/error.h"

namespace dllama {

using Id = Grammar::Id;

Id Grammar::add(Node node) {
  spend(1);
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

void Grammar::spend(size_t steps) {
  steps_ += steps;
  if (steps_ > kMostSteps) throw Error("the schemas unroll to more than {} steps, which is the limit", kMostSteps);
}

Id Grammar::range(Symbol low, Symbol high, Id next) {
  return next == kDead || low > high ? kDead : add({Kind::Read, low, high, next});
}

Id Grammar::one_of(std::string_view bytes, Id next) {
  Id ways = kDead;
  for (size_t start = 0, end = 1; start < bytes.size(); start = end++) {
    while (end < bytes.size() && bytes[end] == bytes[end - 1] + 1) ++end;
    ways = either(ways, range(static_cast<uint8_t>(bytes[start]), static_cast<uint8_t>(bytes[end - 1]), next));
  }
  return ways;
}

Id Grammar::text(std::string_view bytes, Id next) {
  for (size_t at = bytes.size(); at-- > 0;) next = one_of(bytes.substr(at, 1), next);
  return next;
}

Id Grammar::one_text_of(const std::set<std::string>& texts, Id next) {
  // The ways on from each prefix of the latest text, by its size.
  std::vector<Id> ways{kDead};
  std::string_view latest;
  const auto climb_to = [&](size_t size) {
    for (size_t at = latest.size(); at-- > size; ways.pop_back()) {
      ways[at] = either(ways[at], one_of(latest.substr(at, 1), ways.back()));
    }
  };
  for (const std::string& bytes : texts) {
    climb_to(std::ranges::mismatch(latest, bytes).in1 - latest.begin());
    latest = bytes;
    ways.resize(bytes.size() + 1, kDead);
    ways.back() = next;
  }
  climb_to(0);
  return ways[0];
}

Id Grammar::either(Id first, Id second) {
  if (first == kDead || second == kDead) return std::max(first, second);
  return add({.kind = Kind::Either, .next = first, .other = second});
}

Id Grammar::either(std::initializer_list<Id> ways) {
  Id all = kDead;
  for (const Id way : ways) all = either(all, way);
  return all;
}

Id Grammar::call(Id rule, Id next) {
  return rule == kDead || next == kDead ? kDead : add({.kind = Kind::Call, .next = next, .other = rule});
}

Id Grammar::declare() { return add({Kind::Either}); }

Id Grammar::define(Id declared, Id meaning) {
  nodes_[declared].next = meaning;
  return declared;
}

void Grammar::prune() {
  // Edge 2n is node n's `next`, and edge 2n + 1 its `other`. Those into one node form a list, which 0 ends.
  std::vector<uint32_t> first_edge(nodes_.size());
  std::vector<uint32_t> next_edge(2 * nodes_.size());
  std::vector<int> missing(nodes_.size());
  for (Id id = kEnd + 1; id < nodes_.size(); ++id) {
    next_edge[2 * id] = std::exchange(first_edge[nodes_[id].next], 2 * id);
    next_edge[2 * id + 1] = std::exchange(first_edge[nodes_[id].other], 2 * id + 1);
    missing[id] = nodes_[id].kind == Kind::Call ? 2 : 1;
  }
  for (std::vector<Id> live{kReturn, kEnd}; !live.empty();) {
    const Id id = live.back();
    live.pop_back();
    for (uint32_t edge = first_edge[id]; edge != 0; edge = next_edge[edge]) {
      if (--missing[edge / 2] == 0) live.push_back(edge / 2);
    }
  }
  for (Id id = 0; id < nodes_.size(); ++id) {
    if (missing[id] > 0) nodes_[id] = {Kind::Dead};
  }
}

}  // namespace dllama
