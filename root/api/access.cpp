#include "root/api/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/net/identity.h"
#include "common/system/bytes.h"
#include "common/system/files.h"
#include "common/system/report.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

std::string value_of(const HttpHeaders& headers, const char* name) {
  const auto entry = headers.find(name);
  return entry == headers.end() ? "" : entry->second;
}

/// No name that a stranger's DNS could point at this machine.
bool names_loopback(const std::string& host_and_port) try {
  const std::string host = parse_address(host_and_port).host;
  return host == "localhost" || is_loopback(host);
} catch (const UsageError&) {
  return false;
}

/// Hashing first hides the secret's length too.
bool equal_in_constant_time(std::string_view left, std::string_view right) {
  const auto digest_of = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
    return digest;
  };
  return CRYPTO_memcmp(digest_of(left).data(), digest_of(right).data(), SHA256_DIGEST_LENGTH) == 0;
}

/// A key that is pasted, or read from a file, often brings these along.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool is_one_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) { return letter > ' ' && letter <= '~'; });
}

}  // namespace

void Access::check_site(const HttpHeaders& headers) const {
  const std::string host = lower_case(value_of(headers, "host"));
  if (key.empty() && !host.empty() && !names_loopback(host)) {
    throw ApiError(403, "host_not_allowed",
                   "without an API key, this server answers only as localhost; start it with --api-key");
  }
  if (!headers.contains("origin") || !cors_headers(headers).empty()) return;
  const std::string origin = lower_case(value_of(headers, "origin"));
  if (origin != "http://" + host && origin != "https://" + host) {
    throw ApiError(403, "origin_not_allowed", "another web site may call this server only if --allow-origin names it");
  }
}

void Access::check_key(const HttpHeaders& headers) const {
  if (key.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = value_of(headers, "authorization");
  if (!lower_case(given).starts_with(kScheme)) {
    throw ApiError(401, "invalid_api_key", "this server needs its API key, as the header Authorization: Bearer KEY");
  }
  if (!equal_in_constant_time(trimmed(std::string_view(given).substr(kScheme.size())), key))
    throw ApiError(401, "invalid_api_key", "the API key is wrong");
}

HttpHeaders Access::cors_headers(const HttpHeaders& headers) const {
  const std::string origin = value_of(headers, "origin");
  if (!std::ranges::contains(origins, lower_case(origin))) return {};
  HttpHeaders cors{{"Access-Control-Allow-Origin", origin}};
  if (headers.contains("access-control-request-method")) {
    cors["Access-Control-Allow-Methods"] = "GET, POST";
    cors["Access-Control-Allow-Headers"] = "*, Authorization";  // the wildcard leaves that one out
    cors["Access-Control-Max-Age"] = "600";
  }
  return cors;
}

std::string parse_origin(const std::string& text) {
  std::string origin = lower_case(text.ends_with('/') ? text.substr(0, text.size() - 1) : text);
  const size_t scheme = origin.find("://");
  if (!is_one_word(origin) || scheme == std::string::npos ||
      origin.find_first_of("/*", scheme + 3) != std::string::npos) {
    throw UsageError("'{}' is not one origin, such as https://chat.example.com", text);
  }
  return origin;
}

std::string parse_api_key(const std::string& text) {
  if (!is_one_word(trimmed(text))) throw UsageError("an API key must be ASCII characters, with no space");
  return std::string(trimmed(text));
}

std::string kept_api_key() {
  namespace fs = std::filesystem;
  const Path path = state_folder() / "api-key";
  if (!fs::exists(path)) {
    const std::string line = fmt::format("dl-{:016x}{:016x}{:016x}\n", random_bits(), random_bits(), random_bits());
    AtomicFile file(path, AtomicFile::kOwnerOnly);
    file.write(bytes_of(line));
    file.commit_unless_present();
  }
  if ((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none) {
    throw Error("other users can read the API key; run: chmod 600 '{}'", path.string());
  }
  std::string key(trimmed(MappedFile(path).text()));
  if (!is_one_word(key)) throw Error("the API key is damaged; to make a new one, run: rm '{}'", path.string());
  return key;
}

uint64_t random_bits() {
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) throw Error("the system gives no random numbers: {}", last_system_error());
  return bits;
}

}  // namespace dllama
