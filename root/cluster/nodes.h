#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/model/local_node.h"
#include "common/net/address.h"
#include "common/net/handshake.h"
#include "common/net/mesh.h"

namespace dllama {

struct Node {
  /// "root", or the worker's address as the user gave it.
  std::string name;
  /// The address that answered, in numbers.
  Address address;
  NodeInfo info;
  /// The fingerprint of a worker's key.
  std::string key;
};

struct LinkOptions {
  std::optional<LinkSpeed> emulation;
  /// Otherwise a worker's key is taken on first use.
  bool needs_known_keys = false;
};

/// The root and its links to the workers, by rank. The workers are this root's for as long as it lives.
class Nodes {
 public:
  /// Throws LinkError unless every worker answers.
  Nodes(LocalNode& local, const std::vector<Address>& workers, const LinkOptions& links = {});

  /// Adds up to `most` of the workers, and returns their indices.
  std::vector<size_t> add_those_that_answer(const std::vector<Address>& workers, size_t most);

  LocalNode& local() { return local_; }
  Mesh& mesh() { return mesh_; }
  [[nodiscard]] const std::vector<Node>& list() const { return nodes_; }
  [[nodiscard]] size_t size() const { return nodes_.size(); }
  [[nodiscard]] const std::optional<LinkSpeed>& emulation() const { return links_.emulation; }

 private:
  void add(const Address& address, Call answer);

  LocalNode& local_;
  LinkOptions links_;
  uint64_t session_;
  Mesh mesh_;
  std::vector<Node> nodes_;
};

/// Whether any of them would serve this root now. Takes up to two seconds.
bool any_worker_answers(const std::vector<Address>& workers, const LinkOptions& links);

}  // namespace dllama
