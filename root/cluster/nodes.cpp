#include "root/cluster/nodes.h"

#include <algorithm>
#include <future>
#include <random>

#include "common/model/plan.h"
#include "root/cluster/known_workers.h"

namespace dllama {
namespace {

uint64_t new_session() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>()(entropy);
}

Call call(const Address& address, const Identity& identity, uint64_t session, const LinkOptions& links,
          Clock::duration patience) {
  const auto is_own = [&](const std::string& key) { return key == identity.fingerprint(); };
  Call answer = call_worker(address, "worker " + address.text(), identity, {session, 0, links.emulation}, patience,
                            [&](const std::string& key) {
                              if (!is_own(key)) check_worker_key(address, key, links.needs_known_keys);
                            });
  if (!is_own(answer.key)) remember_worker_key(address, answer.key);
  return answer;
}

/// Calls all at once. Those that fail have no channel.
std::vector<Call> call_all(const std::vector<Address>& workers, uint64_t session, const LinkOptions& links,
                           Clock::duration patience) {
  const Identity identity;
  std::vector<std::future<Call>> futures;
  futures.reserve(workers.size());
  for (const Address& address : workers) {
    futures.push_back(
        std::async(std::launch::async, [&] { return call(address, identity, session, links, patience); }));
  }
  std::vector<Call> calls(workers.size());
  for (size_t index = 0; index < calls.size(); ++index) {
    try {
      calls[index] = futures[index].get();
    } catch (const LinkError&) {
      continue;
    }
  }
  return calls;
}

}  // namespace

Nodes::Nodes(LocalNode& local, const std::vector<Address>& workers, const LinkOptions& links)
    : local_(local), links_(links), session_(new_session()), nodes_{{"root", {}, local.info()}} {
  if (workers.size() >= kMostRanks) throw UsageError("--workers: at most {} can be named", kMostRanks - 1);
  if (workers.empty()) return;
  const Identity identity;
  for (const Address& address : workers) add(address, call(address, identity, session_, links_, kHandshakeLimit));
}

std::vector<size_t> Nodes::add_those_that_answer(const std::vector<Address>& workers, size_t most) {
  // Short enough that the first to answer do not take the root for silent meanwhile.
  std::vector<Call> calls = call_all(workers, session_, links_, kHandshakeLimit / 2);
  std::vector<size_t> added;
  for (size_t index = 0; index < calls.size() && added.size() < most; ++index) {
    if (!calls[index].channel) continue;
    add(workers[index], std::move(calls[index]));
    added.push_back(index);
  }
  return added;
}

void Nodes::add(const Address& address, Call answer) {
  mesh_.add(nodes_.size(), std::move(answer.channel));
  nodes_.push_back({address.text(), answer.peer, answer.node, answer.key});
}

bool any_worker_answers(const std::vector<Address>& workers, const LinkOptions& links) {
  const std::vector<Call> calls = call_all(workers, new_session(), links, std::chrono::seconds(1));
  return std::ranges::any_of(calls, [](const Call& answer) { return answer.channel != nullptr; });
}

}  // namespace dllama
