#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <string>

#include "root/api/page/page.h"

namespace dllama {
namespace {

/// How a policy names the content of the page's one element with this tag.
std::string hash_source(std::string_view tag) {
  const std::string_view page = chat_page();
  const size_t begin = page.find('>', page.find(fmt::format("<{}", tag))) + 1;
  const size_t end = page.find(fmt::format("</{}>", tag), begin);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(&page[begin]), end - begin, digest.data());
  std::array<unsigned char, 2 * digest.size()> base64{};
  EVP_EncodeBlock(base64.data(), digest.data(), digest.size());
  return fmt::format("'sha256-{}'", reinterpret_cast<const char*>(base64.data()));
}

}  // namespace

std::string_view chat_page_policy() {
  static const std::string policy = fmt::format(
      "default-src 'none'; script-src {}; style-src {}; img-src data:; connect-src 'self'; base-uri 'none'; "
      "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
      hash_source("script"), hash_source("style"));
  return policy;
}

}  // namespace dllama
