#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/net/identity.h"
#include "common/net/link.h"

struct ssl_st;

namespace dllama {

/// TLS 1.3 over another link, with a key at both ends.
class TlsLink : public Link {
 public:
  enum class Side : uint8_t { Caller, Answerer };

  TlsLink(std::unique_ptr<Link> link, const Identity& identity, Side side);

  /// Takes the handshake as far as it goes without waiting. Once it is done, returns the fingerprint of the key that
  /// the peer has proved to hold; until then nothing else may be called but `descriptor`. Throws LinkError.
  std::optional<std::string> handshake();

  size_t write_some(std::span<const std::byte> bytes) override;
  size_t read_some(std::span<std::byte> bytes) override;
  int descriptor() override { return link_->descriptor(); }

 private:
  friend struct Transport;

  /// Returns if the call only has to be repeated later.
  void explain(int result) const;
  bool flush();

  std::unique_ptr<Link> link_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  /// An exception cannot pass through OpenSSL, so it waits here.
  std::string link_failure_;
  /// Records are gathered so that several go in one write. They carry `sealed_` bytes of the caller's.
  std::vector<std::byte> records_;
  size_t records_written_ = 0;
  size_t sealed_ = 0;
};

}  // namespace dllama
