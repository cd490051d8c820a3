#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/system/files.h"

struct evp_pkey_st;
struct ssl_ctx_st;

namespace dllama {

/// Where this user's key, pairings and measurements are kept. It is made if need be, for its owner alone.
Path state_folder();

/// The first 160 bits of the SHA-256 of an Ed25519 public key, in hex. Throws Error for any other kind of key.
std::string fingerprint_of(const evp_pkey_st* key);
bool is_fingerprint(std::string_view text);

/// This machine's key, which is made on first use and kept in the state folder.
class Identity {
 public:
  Identity();

  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  /// For TLS 1.3 in either role. It makes the peer prove that it holds a key, and leaves trusting that key to the
  /// caller.
  [[nodiscard]] ssl_ctx_st* tls_context() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
  std::string fingerprint_;
};

}  // namespace dllama
