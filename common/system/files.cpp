#include "common/system/files.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <random>

#include "common/system/bytes.h"
#include "common/system/error.h"
#include "common/system/report.h"

namespace dllama {
namespace {

Path xdg_folder(const char* variable, const char* under_home) {
  if (const auto folder = environment(variable)) return *folder;
  if (const auto home = environment("HOME")) return Path(*home) / under_home;
  if (const passwd* user = getpwuid(getuid())) return Path(user->pw_dir) / under_home;
  throw Error("this user has no home folder: set HOME or {}", variable);
}

}  // namespace

MappedFile::MappedFile(Path path) : path_(std::move(path)) {
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw Error("cannot open {}: {}", path_.string(), last_system_error());
  const std::shared_ptr<void> closer(nullptr, [descriptor](void*) { close(descriptor); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) throw Error("{} is not a file", path_.string());
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) return;
  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) throw Error("cannot map {}: {}", path_.string(), last_system_error());
  data_.reset(data, [size = size_](void* address) { munmap(address, size); });
}

void drop_mapped_pages(std::span<const std::byte> bytes) {
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(getpagesize());
  madvise(const_cast<std::byte*>(bytes.data()) - into_page, bytes.size() + into_page, MADV_PAGEOUT);
}

AtomicFile::AtomicFile(Path path, unsigned mode)
    : path_(std::move(path)),
      temporary_(fmt::format("{}.{:08x}.partial", path_.string(), std::random_device()())),
      descriptor_(open(temporary_.path(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) {
  if (descriptor_ < 0) throw Error("cannot write {}: {}", path_.string(), last_system_error());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  unlink(temporary_.path());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) throw Error("cannot write {}: {}", path_.string(), last_system_error());
    bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void AtomicFile::sync() {
  if (fsync(descriptor_) != 0) throw Error("cannot write {}: {}", path_.string(), last_system_error());
}

void AtomicFile::commit() {
  if (close(std::exchange(descriptor_, -1)) != 0 || rename(temporary_.path(), path_.c_str()) != 0) {
    throw Error("cannot write {}: {}", path_.string(), last_system_error());
  }
}

void AtomicFile::commit_unless_present() {
  sync();
  if (link(temporary_.path(), path_.c_str()) != 0 && errno != EEXIST)
    throw Error("cannot write {}: {}", path_.string(), last_system_error());
}

void write_file_durably(const Path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(bytes_of(content));
  file.commit_unless_present();
}

void write_file_atomically(const Path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(bytes_of(content));
  file.commit();
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

Path cache_home() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }
Path state_home() { return xdg_folder("XDG_STATE_HOME", ".local/state"); }

}  // namespace dllama
