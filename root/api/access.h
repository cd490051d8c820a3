// Who may call the server.
#pragma once

#include <string>
#include <vector>

#include "root/api/http_server.h"

namespace dllama {

struct Access {
  /// Empty for none, which is safe only on loopback.
  std::string key;
  /// Web sites that may call from a browser, besides the server's own page.
  std::vector<std::string> origins;

  /// Throws ApiError for a request that another web site had a browser send.
  void check_site(const HttpHeaders& headers) const;
  /// Throws ApiError.
  void check_key(const HttpHeaders& headers) const;
  /// Empty unless the request's origin is one of `origins`.
  [[nodiscard]] HttpHeaders cors_headers(const HttpHeaders& headers) const;
};

/// These two return their text as it is compared, and throw UsageError.
std::string parse_origin(const std::string& text);
std::string parse_api_key(const std::string& text);

/// The key in the state folder, made first if there is none.
std::string kept_api_key();

/// From the system's generator, which is fit for secrets.
uint64_t random_bits();

}  // namespace dllama
