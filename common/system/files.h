#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/system/interrupt.h"

namespace dllama {

using Path = std::filesystem::path;

/// A whole file, mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(Path path);

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data_.get()), size_}; }
  [[nodiscard]] std::string_view text() const { return {static_cast<const char*>(data_.get()), size_}; }

 private:
  Path path_;
  std::shared_ptr<void> data_;
  size_t size_ = 0;
};

/// Hints that these bytes are not needed again, so that a pass over a mapped file holds little memory. Loses nothing.
void drop_mapped_pages(std::span<const std::byte> bytes);

/// A file that appears under its name whole, or not at all.
class AtomicFile {
 public:
  static constexpr unsigned kOwnerOnly = 0600;

  explicit AtomicFile(Path path, unsigned mode = 0666);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// Waits until the content is on the disk.
  void sync();
  void commit();
  /// Syncs, and leaves alone a file that is there already.
  void commit_unless_present();

 private:
  Path path_;
  RemovedOnInterrupt temporary_;
  int descriptor_;
};

void write_file_atomically(const Path& path, std::string_view content);
/// For what must survive a power cut. A file that is there already is kept.
void write_file_durably(const Path& path, std::string_view content);

/// The variable's value, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

/// The user's XDG folders, which other programs share.
Path cache_home();
Path state_home();

}  // namespace dllama
