#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/system/files.h"
#include "root/files/http.h"

namespace dllama {

/// Whether the text has the form owner/name.
bool is_hub_name(std::string_view text);

/// A model on the Hugging Face hub, kept in the cache that Hugging Face's own libraries use.
/// All files come from one commit, and what the cache holds is used without asking the hub.
class HubRepository {
 public:
  explicit HubRepository(std::string name);

  /// Downloads the file if need be. Nothing if the repository has no such file.
  std::optional<Path> fetch(const std::string& file);

  /// The files that the cache holds, and all that the repository has, by their paths in it.
  [[nodiscard]] std::vector<std::string> cached_files() const;
  [[nodiscard]] std::vector<std::string> list_files() const;

 private:
  [[nodiscard]] WebResource request_for(const std::string& file) const;
  void download_blob(const std::string& file, const Path& blob, uint64_t size) const;

  std::string name_;
  Path folder_;
  std::optional<std::string> commit_;
};

}  // namespace dllama
