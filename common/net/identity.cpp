#include "common/net/identity.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <array>

#include "common/system/error.h"
#include "common/system/report.h"
#include "kernels/cpu/dispatch.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

using Key = std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)>;
using Bio = std::unique_ptr<BIO, void (*)(BIO*)>;
using Certificate = std::unique_ptr<X509, void (*)(X509*)>;

constexpr size_t kFingerprintBytes = 20;

void make_key_file(const Path& path) {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const Bio text(BIO_new(BIO_s_mem()), BIO_free_all);
  if (!key || PEM_write_bio_PrivateKey(text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    throw Error("OpenSSL cannot make a key");
  }
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(text.get(), &data));
  AtomicFile file(path, AtomicFile::kOwnerOnly);
  file.write(std::as_bytes(std::span(data, size)));
  file.commit_unless_present();  // of two processes that start together, both use the first one's key
}

Key load_key() {
  const Path path = state_folder() / "key.pem";
  if (!fs::exists(path)) make_key_file(path);
  if ((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none) {
    throw Error("other users can read this machine's key; run: chmod 600 '{}'", path.string());
  }
  const MappedFile file(path);
  const Bio text(BIO_new_mem_buf(file.text().data(), static_cast<int>(file.text().size())), BIO_free_all);
  pem_password_cb* const no_password = [](char*, int, int, void*) { return 0; };
  Key key(text ? PEM_read_bio_PrivateKey(text.get(), nullptr, no_password, nullptr) : nullptr, EVP_PKEY_free);
  if (!key) throw Error("this machine's key is damaged; to make a new one and pair again, run: rm '{}'", path.string());
  return key;
}

/// Only a wrapper for the key: nobody reads its names or dates, so a wrong clock does no harm.
Certificate self_signed(EVP_PKEY* key) {
  Certificate certificate(X509_new(), X509_free);
  X509* const raw = certificate.get();
  const bool made = raw != nullptr && X509_gmtime_adj(X509_getm_notBefore(raw), 0) != nullptr &&
                    X509_gmtime_adj(X509_getm_notAfter(raw), 0) != nullptr &&
                    X509_NAME_add_entry_by_txt(X509_get_subject_name(raw), "CN", MBSTRING_ASC,
                                               reinterpret_cast<const unsigned char*>("dllama"), -1, -1, 0) == 1 &&
                    X509_set_issuer_name(raw, X509_get_subject_name(raw)) == 1 && X509_set_pubkey(raw, key) == 1 &&
                    X509_sign(raw, key, nullptr) > 0;
  if (!made) throw Error("OpenSSL cannot make a certificate");
  return certificate;
}

}  // namespace

Path state_folder() {
  Path folder = state_home() / "dllama";
  std::error_code failure;
  if (fs::create_directories(folder, failure)) fs::permissions(folder, fs::perms::owner_all, failure);
  if (failure) throw Error("cannot make {}: {}; set XDG_STATE_HOME", folder.string(), failure.message());
  return folder;
}

std::string fingerprint_of(const EVP_PKEY* key) {
  std::array<unsigned char, 32> raw{};
  size_t size = raw.size();
  if (key == nullptr || EVP_PKEY_is_a(key, "ED25519") != 1 ||
      EVP_PKEY_get_raw_public_key(key, raw.data(), &size) != 1) {
    throw Error("the key is not an Ed25519 key");
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(raw.data(), size, digest.data());
  return to_hex(std::as_bytes(std::span(digest).first(kFingerprintBytes)));
}

bool is_fingerprint(std::string_view text) {
  return text.size() == 2 * kFingerprintBytes && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Identity::Identity() : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  const Key key = load_key();
  fingerprint_ = fingerprint_of(key.get());
  SSL_CTX* const context = context_.get();
  // ChaCha20 is used if either end puts it first, as one without AES instructions does.
  const char* const ciphers = cpu_has_aes() ? "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256"
                                            : "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256";
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(context, ciphers) != 1 ||
      SSL_CTX_use_certificate(context, self_signed(key.get()).get()) != 1 ||
      SSL_CTX_use_PrivateKey(context, key.get()) != 1) {
    throw Error("OpenSSL cannot set up TLS 1.3");
  }
  SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);

  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, 128 << 10);
  // Without resumption, every link proves its key afresh.
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                     [](int, X509_STORE_CTX*) { return 1; });
}

}  // namespace dllama
