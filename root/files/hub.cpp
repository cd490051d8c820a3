#include "root/files/hub.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>

#include "common/system/error.h"
#include "common/system/report.h"
#include "root/files/json_file.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

/// Safe as one part of a path and of a URL.
bool is_plain_name(std::string_view text) {
  return !text.empty() && text[0] != '.' && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  });
}

Path hub_home() {
  const std::optional<std::string> home = environment("HF_HOME");
  return home ? Path(*home) : cache_home() / "huggingface";
}

std::optional<std::string> first_word_of(const Path& file) {
  std::string word;
  return std::ifstream(file) >> word ? std::optional(word) : std::nullopt;
}

WebResource request_to(const std::string& path) {
  std::string endpoint = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  const std::optional<std::string> token = environment("HF_TOKEN");
  return {endpoint + "/" + path, token ? token : first_word_of(hub_home() / "token")};
}

void check_online(std::string_view what) {
  if (environment("HF_HUB_OFFLINE").value_or("0") != "0")
    throw Error("{} is not cached, and HF_HUB_OFFLINE is set", what);
}

void check_status(long status, std::string_view what) {
  if (status == 401 || status == 403 || status == 404) {
    throw Error("no such file or folder, and the hub has no such model or needs HF_TOKEN for it (HTTP {})", status);
  }
  if (status != 200) throw Error("the hub answered HTTP {} for {}", status, what);
}

void write_with_folders(const Path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  write_file_atomically(path, content);
}

/// The first of the headers that is there, without quotes.
std::string plain_header(const HttpHead& head, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (!head.headers.contains(name)) continue;
    std::string value = replace_all(replace_all(head.headers.at(name), "W/", ""), "\"", "");
    if (is_plain_name(value)) return value;
  }
  throw Error("the hub's answer has no usable {} header", *names.begin());
}

std::string sha256_of(const Path& path) {
  const MappedFile file(path);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(file.bytes().data()), file.bytes().size(), digest.data());
  return to_hex(std::as_bytes(std::span(digest)));
}

/// Held while a blob is downloaded, so that two programs never append to the same file.
class FileLock {
 public:
  explicit FileLock(const Path& path) {
    fs::create_directories(path.parent_path());
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) throw Error("cannot write {}: {}", path.string(), last_system_error());
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
    notice("Waiting for another program that is downloading the same file");
    flock(descriptor_, LOCK_EX);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { close(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

bool is_hub_name(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_plain_name(text.substr(0, slash)) &&
         is_plain_name(text.substr(slash + 1));
}

HubRepository::HubRepository(std::string name) : name_(std::move(name)) {
  const std::optional<std::string> cache = environment("HF_HUB_CACHE");
  folder_ = (cache ? Path(*cache) : hub_home() / "hub") / ("models--" + replace_all(name_, "/", "--"));
  commit_ = first_word_of(folder_ / "refs" / "main");
}

WebResource HubRepository::request_for(const std::string& file) const {
  return request_to(fmt::format("{}/resolve/{}/{}", name_, commit_.value_or("main"), file));
}

std::vector<std::string> HubRepository::cached_files() const {
  std::vector<std::string> files;
  const Path snapshot = folder_ / "snapshots" / commit_.value_or("main");
  if (!fs::is_directory(snapshot)) return files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot))
    files.push_back(entry.path().lexically_relative(snapshot));
  return files;
}

std::vector<std::string> HubRepository::list_files() const {
  check_online("the model");
  const HttpAnswer answer =
      http_get(request_to(fmt::format("api/models/{}{}", name_, commit_ ? "/revision/" + *commit_ : "")));
  check_status(answer.status, "the list of files");
  const Json listing = parse_json_object(answer.body, "the hub's list of files");
  std::vector<std::string> files;
  for (const Json& file : member(listing, "siblings")) files.push_back(setting<std::string>(file, "rfilename"));
  return files;
}

std::optional<Path> HubRepository::fetch(const std::string& file) {
  const Path parts(file);
  if (file.empty() || !std::ranges::all_of(parts, [](const Path& part) { return is_plain_name(part.string()); })) {
    throw Error("cannot fetch a file named '{}'", file);
  }
  const auto under = [&](const char* kind) { return folder_ / kind / *commit_ / file; };
  if (commit_ && fs::exists(under("snapshots"))) return under("snapshots");
  if (commit_ && fs::exists(under(".no_exist"))) return std::nullopt;
  check_online(file);

  const HttpHead head = http_head(request_for(file));
  if (head.status == 404 && commit_) {
    write_with_folders(under(".no_exist"), "");
    return std::nullopt;
  }
  if (head.status == 404 && head.headers.contains("x-repo-commit")) return std::nullopt;
  check_status(head.status, file);
  if (!commit_) {
    commit_ = plain_header(head, {"x-repo-commit"});
    write_with_folders(folder_ / "refs" / "main", *commit_);
  }

  const std::string hash = plain_header(head, {"x-linked-etag", "etag"});
  const FileLock lock(folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock"));
  const Path blob = folder_ / "blobs" / hash;
  if (!fs::exists(blob)) {
    download_blob(file, blob,
                  std::strtoull(plain_header(head, {"x-linked-size", "content-length"}).c_str(), nullptr, 10));
  }
  Path link = under("snapshots");
  if (!fs::exists(link)) {
    fs::create_directories(link.parent_path());
    fs::remove(link);
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
  }
  return link;
}

void HubRepository::download_blob(const std::string& file, const Path& blob, uint64_t size) const {
  const Path partial = blob.string() + ".incomplete";
  fs::create_directories(blob.parent_path());
  notice("Downloading {} of {} ({})", file, name_, format_bytes(size));
  http_download(request_for(file), partial, size, file);
  // Large files are named by their SHA-256.
  if (const std::string hash = blob.filename();
      hash.size() == size_t{2} * SHA256_DIGEST_LENGTH && sha256_of(partial) != hash) {
    fs::remove(partial);
    throw Error("the download of {} was damaged and has been removed; run the command again", file);
  }
  fs::rename(partial, blob);
}

}  // namespace dllama
