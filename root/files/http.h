#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/system/files.h"

namespace dllama {

struct WebResource {
  std::string url;
  /// Sent to the URL's own host only, never to one that it redirects to.
  std::optional<std::string> bearer_token;
};

struct HttpHead {
  long status = 0;
  /// By lower-case name. A later response in a chain of redirects overrides an earlier one.
  std::map<std::string, std::string> headers;
};

/// All throw Error if the server cannot be reached or stops sending.
HttpHead http_head(const WebResource& request);

struct HttpAnswer {
  long status = 0;
  std::string body;
};

/// For a body of a few megabytes at most.
HttpAnswer http_get(const WebResource& request);

/// Completes `file` to `size` bytes, going on from what it holds, and shows progress under `label`.
void http_download(const WebResource& request, const Path& file, uint64_t size, const std::string& label);

}  // namespace dllama
