#include "common/net/tls_link.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <utility>

namespace dllama {

/// Lets OpenSSL read from the link, and write to the records that wait for it.
struct Transport {
  static TlsLink& owner(BIO* bio) { return *static_cast<TlsLink*>(BIO_get_data(bio)); }

  static int write(BIO* bio, const char* data, size_t size, size_t* written) {
    const std::span bytes = std::as_bytes(std::span(data, size));
    owner(bio).records_.insert(owner(bio).records_.end(), bytes.begin(), bytes.end());
    *written = size;
    return 1;
  }

  static int read(BIO* bio, char* data, size_t size, size_t* count) {
    BIO_clear_retry_flags(bio);
    *count = 0;
    try {
      *count = owner(bio).link_->read_some(std::as_writable_bytes(std::span(data, size)));
      if (*count == 0) BIO_set_retry_read(bio);
    } catch (const LinkError& failure) {
      owner(bio).link_failure_ = failure.what();
    }
    return *count > 0 ? 1 : 0;
  }

  static BIO* make(TlsLink& link) {
    static BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "dllama link");
      BIO_meth_set_write_ex(made, write);
      BIO_meth_set_read_ex(made, read);
      BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    BIO* bio = BIO_new(method);
    if (bio != nullptr) BIO_set_data(bio, &link);
    return bio;
  }
};

TlsLink::TlsLink(std::unique_ptr<Link> link, const Identity& identity, Side side)
    : link_(std::move(link)), tls_(SSL_new(identity.tls_context()), SSL_free) {
  BIO* const bio = tls_ ? Transport::make(*this) : nullptr;
  if (bio == nullptr) throw LinkError("cannot be given a TLS link for lack of memory");
  SSL_set_bio(tls_.get(), bio, bio);
  side == Side::Caller ? SSL_set_connect_state(tls_.get()) : SSL_set_accept_state(tls_.get());
}

std::optional<std::string> TlsLink::handshake() {
  ERR_clear_error();
  const int result = SSL_do_handshake(tls_.get());
  if (result != 1) explain(result);
  flush();  // a new socket always has room for a handshake
  if (result != 1) return std::nullopt;
  try {
    return fingerprint_of(X509_get0_pubkey(SSL_get0_peer_certificate(tls_.get())));
  } catch (const Error&) {
    throw LinkError("does not speak dllama's protocol");
  }
}

/// Reports bytes as taken only once their records are out, so that the caller keeps calling until then.
size_t TlsLink::write_some(std::span<const std::byte> bytes) {
  constexpr size_t kMostAtOnce = 128 << 10;
  if (sealed_ == 0) {
    ERR_clear_error();
    if (SSL_write_ex(tls_.get(), bytes.data(), std::min(bytes.size(), kMostAtOnce), &sealed_) != 1) explain(0);
  }
  return flush() ? std::exchange(sealed_, 0) : 0;
}

size_t TlsLink::read_some(std::span<std::byte> bytes) {
  size_t count = 0;
  ERR_clear_error();
  if (SSL_read_ex(tls_.get(), bytes.data(), bytes.size(), &count) != 1) explain(0);
  return count;
}

bool TlsLink::flush() {
  if (!records_.empty()) records_written_ += link_->write_some(std::span(records_).subspan(records_written_));
  if (records_written_ < records_.size()) return false;
  records_.clear();
  records_written_ = 0;
  return true;
}

void TlsLink::explain(int result) const {
  if (!link_failure_.empty()) throw LinkError("{}", link_failure_);
  const int cause = SSL_get_error(tls_.get(), result);
  if (cause == SSL_ERROR_WANT_READ) return;
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  throw LinkError("does not speak dllama's protocol (TLS: {})", reason != nullptr ? reason : "closed");
}

}  // namespace dllama
