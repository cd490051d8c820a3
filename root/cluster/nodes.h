#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "common/net/mesh.h"
#include "common/system/local_node.h"

namespace dllama {

struct Node {
  /// "root", or the worker's address as the user gave it.
  std::string name;
  /// The address that answered, in numbers.
  Address address;
  NodeInfo info;
};

/// The root and its links to the workers, by rank. The workers are this root's for as long as it lives.
class Nodes {
 public:
  Nodes(LocalNode& local, const std::vector<Address>& workers, std::optional<LinkSpeed> emulation);

  LocalNode& local() { return local_; }
  Mesh& mesh() { return mesh_; }
  [[nodiscard]] const std::vector<Node>& list() const { return nodes_; }
  [[nodiscard]] size_t size() const { return nodes_.size(); }
  [[nodiscard]] const std::optional<LinkSpeed>& emulation() const { return emulation_; }

 private:
  LocalNode& local_;
  std::optional<LinkSpeed> emulation_;
  Mesh mesh_;
  std::vector<Node> nodes_;
};

}  // namespace dllama
