// A deterministic automaton, built as far as the tokens tried reach into it.
//
// A state is a set of threads, and a thread is a node and a frame. A frame is itself a set of threads: those that go
// on when the rule returns. All the callers of a rule at one place in the text share a frame, so ambiguous recursion
// does not multiply stacks.
#include "root/grammar/automaton.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "common/system/error.h"

namespace dllama {
namespace {

constexpr size_t kCacheBytes = size_t{8} << 20U;
constexpr size_t kMostKeptBytes = size_t{64} << 20U;
/// Later states work their moves out each time, until the cache starts afresh.
constexpr size_t kMostTableRows = 8192;
/// Threads at a node that another holds are the one way for a state to outgrow the grammar.
constexpr size_t kMostRepeatedThreads = 8192;
constexpr uint32_t kUnknown = UINT32_MAX;

using Thread = uint64_t;
using Threads = std::vector<Thread>;

Thread make_thread(Grammar::Id node, uint32_t frame) { return Thread{node} << 32U | frame; }
Grammar::Id node_of(Thread thread) { return thread >> 32U; }
uint32_t frame_of(Thread thread) { return static_cast<uint32_t>(thread); }

[[noreturn]] void refuse_ambiguity() { throw Error("the schema is too ambiguous to follow any further"); }

void limit_repeats(Threads& threads) {
  std::ranges::sort(threads);
  size_t repeats = 0;
  for (size_t at = 1; at < threads.size(); ++at) repeats += node_of(threads[at]) == node_of(threads[at - 1]) ? 1 : 0;
  if (repeats > kMostRepeatedThreads) refuse_ambiguity();
}

/// Numbers sets of threads. The empty set is 0.
class ThreadSets {
 public:
  ThreadSets() { number({}); }

  uint32_t number(Threads threads) {
    std::ranges::sort(threads);
    threads.erase(std::ranges::unique(threads).begin(), threads.end());
    const auto [entry, is_new] = numbers_.try_emplace(std::move(threads), sets_.size());
    if (is_new) {
      sets_.push_back(&entry->first);
      bytes_ += entry->first.capacity() * sizeof(Thread) + kOverhead;
    }
    return entry->second;
  }

  const Threads& operator[](uint32_t number) const { return *sets_[number]; }
  [[nodiscard]] size_t size() const { return sets_.size(); }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  static constexpr size_t kOverhead = 96;
  struct Hash {
    size_t operator()(const Threads& threads) const {
      return std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(threads.data()), threads.size() * sizeof(Thread)});
    }
  };

  std::unordered_map<Threads, uint32_t, Hash> numbers_;
  std::vector<const Threads*> sets_;
  size_t bytes_ = 0;
};

class Automaton final : public Constraint {
 public:
  Automaton(Grammar grammar, Grammar::Id start, const TokenTrie& trie)
      : grammar_(std::move(grammar)), trie_(trie), start_(keep({make_thread(start, 0)})) {}

  State start() override { return start_; }

  std::span<const uint32_t> allowed(State state) override {
    const uint32_t from = load(state);
    if (!cache_.masks.contains(from)) {
      const auto entry = cache_.masks.emplace(from, make_mask(from)).first;
      cache_.bytes += entry->second.size() * sizeof(uint32_t);
    }
    return cache_.masks[from];
  }

  std::optional<State> after(State state, Token token) override {
    if (token >= trie_.vocabulary().tokens.size()) return std::nullopt;
    if (trie_.is_end(token)) {
      // From the empty set nothing but more end tokens can come.
      if ((allowed(state)[token / 32] >> (token % 32) & 1U) != 0) return 0;
      return std::nullopt;
    }
    const uint32_t from = load(state);
    uint32_t to = 0;
    if (trie_.is_printed(token)) {
      to = from;
      for (const char byte : trie_.vocabulary().tokens[token].text) to = step(to, byte);
    }
    for (const auto& [control, marker] : trie_.markers()) {
      if (control == token) to = move(from, kFirstMarker + marker);
    }
    if (to == 0) return std::nullopt;
    return keep(cache_.states[to]);
  }

 private:
  /// All that can be worked out again. Its states are numbered apart from those that callers hold.
  struct Cache {
    ThreadSets states;
    std::unordered_map<uint32_t, Threads> closures;
    /// [state][byte]
    std::vector<uint32_t> table;
    std::unordered_map<uint32_t, std::vector<uint32_t>> masks;
    size_t bytes = 0;
  };

  uint32_t keep(Threads threads) {
    if (kept_.bytes() > kMostKeptBytes) refuse_ambiguity();
    return kept_.number(std::move(threads));
  }

  uint32_t load(State state) {
    if (cache_.bytes + cache_.states.bytes() + cache_.table.size() * sizeof(uint32_t) > kCacheBytes) cache_ = {};
    return cache_.states.number(kept_[state]);
  }

  /// The threads at Read and End nodes that these reach without reading.
  Threads close(Threads pending) {
    Threads ready;
    std::unordered_set<Thread> seen;
    std::map<Grammar::Id, Threads> callers;
    while (!pending.empty()) {
      const Thread thread = pending.back();
      pending.pop_back();
      if (seen.insert(thread).second) {
        const Grammar::Node& node = grammar_[node_of(thread)];
        const uint32_t frame = frame_of(thread);
        switch (node.kind) {
          case Grammar::Kind::Dead:
            break;
          case Grammar::Kind::Read:
          case Grammar::Kind::End:
            ready.push_back(thread);
            break;
          case Grammar::Kind::Either:
            pending.push_back(make_thread(node.next, frame));
            pending.push_back(make_thread(node.other, frame));
            break;
          case Grammar::Kind::Call:
            callers[node.other].push_back(make_thread(node.next, frame));
            break;
          case Grammar::Kind::Return:
            pending.insert(pending.end(), kept_[frame].begin(), kept_[frame].end());
            break;
        }
      }
      if (!pending.empty()) continue;
      // A rule reads before it calls or returns, so by now every caller is known.
      for (auto& [rule, returns] : callers) pending.push_back(make_thread(rule, keep(std::move(returns))));
      callers.clear();
    }
    limit_repeats(ready);
    return ready;
  }

  const Threads& closure(uint32_t state) {
    if (const auto known = cache_.closures.find(state); known != cache_.closures.end()) return known->second;
    const Threads& threads = cache_.closures.emplace(state, close(cache_.states[state])).first->second;
    cache_.bytes += threads.capacity() * sizeof(Thread);
    return threads;
  }

  uint32_t move(uint32_t state, Symbol symbol) {
    Threads moved;
    for (const Thread thread : closure(state)) {
      const Grammar::Node& node = grammar_[node_of(thread)];
      if (node.kind == Grammar::Kind::Read && node.low <= symbol && symbol <= node.high) {
        moved.push_back(make_thread(node.next, frame_of(thread)));
      }
    }
    return moved.empty() ? 0 : cache_.states.number(std::move(moved));
  }

  uint32_t step(uint32_t state, uint8_t byte) {
    const size_t cell = size_t{state} * 256 + byte;
    if (cell < cache_.table.size() && cache_.table[cell] != kUnknown) [[likely]] {
      return cache_.table[cell];
    }
    const uint32_t to = move(state, byte);
    cache_.table.resize(std::min(cache_.states.size(), kMostTableRows) * 256, kUnknown);
    if (cell < cache_.table.size()) cache_.table[cell] = to;
    return to;
  }

  std::vector<uint32_t> make_mask(uint32_t state) {
    std::vector<uint32_t> bits = trie_.mask(state, [this](uint32_t from, uint8_t byte) { return step(from, byte); });
    const auto allow = [&](Token token) { bits[token / 32] |= 1U << (token % 32); };
    for (const auto& [token, marker] : trie_.markers()) {
      if (move(state, kFirstMarker + marker) != 0) allow(token);
    }
    const bool may_end = std::ranges::contains(closure(state), make_thread(Grammar::kEnd, 0));
    if (may_end || std::ranges::all_of(bits, [](uint32_t word) { return word == 0; })) {
      for (const Token token : trie_.vocabulary().end_tokens) {
        if (token < trie_.vocabulary().tokens.size()) allow(token);
      }
    }
    return bits;
  }

  Grammar grammar_;
  const TokenTrie& trie_;
  /// The frames, and the states that callers hold.
  ThreadSets kept_;
  Cache cache_;
  State start_;
};

}  // namespace

std::unique_ptr<Constraint> follow_grammar(Grammar grammar, Grammar::Id start, const TokenTrie& trie) {
  const Vocabulary& vocabulary = trie.vocabulary();
  if (std::ranges::none_of(vocabulary.end_tokens, [&](Token token) { return token < vocabulary.tokens.size(); })) {
    throw Error("the model has no end token, so the format of its answers cannot be enforced");
  }
  return std::make_unique<Automaton>(std::move(grammar), start, trie);
}

}  // namespace dllama
