#include "root/files/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>

#include "common/system/error.h"
#include "common/system/function_ref.h"
#include "common/system/report.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

/// Returns whether the transfer should go on.
using Sink = FunctionRef<bool(std::string_view bytes)>;

class Transfer {
 public:
  explicit Transfer(const WebResource& request) {
    if (!curl_) throw Error("cannot start libcurl");
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_USERAGENT, "dllama");
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 15L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 120L);
    if (const auto bundle = environment("CURL_CA_BUNDLE")) set(CURLOPT_CAINFO, bundle->c_str());
    if (request.bearer_token) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.bearer_token->c_str());
    }
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  CURLcode perform(CURLoption function_option, CURLoption data_option, Sink sink) {
    const curl_write_callback forward = [](char* bytes, size_t, size_t size, void* target) -> size_t {
      return (*static_cast<Sink*>(target))({bytes, size}) ? size : 0;
    };
    set(function_option, forward);
    set(data_option, &sink);
    return curl_easy_perform(curl_.get());
  }

  [[nodiscard]] long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  [[nodiscard]] std::string cause(CURLcode code) const {
    return message_[0] != '\0' ? message_.data() : curl_easy_strerror(code);
  }

 private:
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

HttpHead http_head(const WebResource& request) {
  HttpHead head;
  Transfer transfer(request);
  transfer.set(CURLOPT_NOBODY, 1L);
  const CURLcode code = transfer.perform(CURLOPT_HEADERFUNCTION, CURLOPT_HEADERDATA, [&](std::string_view line) {
    const size_t colon = line.find(':');
    const size_t start = line.find_first_not_of(": ", colon);
    if (start == std::string_view::npos) return true;
    head.headers[lower_case(std::string(line.substr(0, colon)))] =
        line.substr(start, line.find_first_of("\r\n", start) - start);
    return true;
  });
  if (code != CURLE_OK) throw Error("cannot reach {}: {}", request.url, transfer.cause(code));
  head.status = transfer.status();
  return head;
}

HttpAnswer http_get(const WebResource& request) {
  constexpr size_t kLargestBody = size_t{16} << 20U;
  HttpAnswer answer;
  Transfer transfer(request);
  const CURLcode code = transfer.perform(CURLOPT_WRITEFUNCTION, CURLOPT_WRITEDATA, [&](std::string_view bytes) {
    return answer.body.append(bytes).size() <= kLargestBody;
  });
  if (code != CURLE_OK) throw Error("cannot reach {}: {}", request.url, transfer.cause(code));
  answer.status = transfer.status();
  return answer;
}

void http_download(const WebResource& request, const Path& file, uint64_t size, const std::string& label) {
  constexpr int kMostFruitlessTries = 3;
  std::ofstream output(file, std::ios::binary | std::ios::app);
  if (!output) throw Error("cannot write {}: {}", file.string(), last_system_error());
  uint64_t done = std::filesystem::file_size(file);
  const auto start_over = [&] {
    std::filesystem::resize_file(file, 0);
    done = 0;
  };
  if (done > size) start_over();
  ProgressBars progress;
  const size_t bar = progress.add(label, size, done);
  uint64_t furthest = done;
  for (int fruitless_tries = 0; done < size;) {
    Transfer transfer(request);
    transfer.set(CURLOPT_FAILONERROR, 1L);
    transfer.set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(done));
    const CURLcode code = transfer.perform(CURLOPT_WRITEFUNCTION, CURLOPT_WRITEDATA, [&](std::string_view bytes) {
      if (done + bytes.size() > size) return false;
      progress.update(bar, done += bytes.size());
      return output.write(bytes.data(), static_cast<std::streamsize>(bytes.size())).good();
    });
    if (!output.flush()) throw Error("cannot write {}: {}", file.string(), last_system_error());
    if (code == CURLE_RANGE_ERROR) start_over();
    fruitless_tries = done > furthest ? 0 : fruitless_tries + 1;
    furthest = std::max(furthest, done);
    if (fruitless_tries == kMostFruitlessTries) {
      throw Error("the download of {} stopped at {} of {} ({}); run the command again to resume", label,
                  format_bytes(done), format_bytes(size), transfer.cause(code));
    }
  }
}

}  // namespace dllama
