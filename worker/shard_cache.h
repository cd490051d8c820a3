#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/model/plan.h"
#include "common/system/files.h"
#include "common/system/thread_pool.h"
#include "kernels/stored_rows.h"

namespace dllama {

/// Slices kept on disk under the root's key for their content, so that weights cross the network once.
///
/// An entry holds each piece of its slice followed by a checksum. Whatever goes wrong here costs a transfer and nothing
/// else: no call throws over the state of the disk.
class ShardCache {
 public:
  static constexpr size_t kKeyBytes = 16;

  /// Takes a piece, on any thread.
  using Store = FunctionRef<void(const Slice& piece, const StoredRows& rows)>;

  /// Stores one slice as its pieces arrive. The entry appears only once it is whole.
  class Writer {
   public:
    void add(std::span<const std::byte> piece);

   private:
    friend class ShardCache;

    std::unique_ptr<AtomicFile> file_;
    std::string key_;
    size_t pieces_ = 0;
    size_t written_ = 0;
  };

  ShardCache(Path folder, uint64_t capacity) : folder_(std::move(folder)), capacity_(capacity) {}

  [[nodiscard]] bool is_enabled() const { return capacity_ > 0; }

  /// Loads every slice whose entry is whole and sound, and returns the indices of the others.
  std::vector<size_t> load(const std::vector<Slice>& slices, const std::vector<std::string>& keys, Store store,
                           ThreadPool& pool) const;

  /// Drops the entries that were used longest ago, but none of `kept_keys`, until `bytes` more fit or none is left.
  void make_room(uint64_t bytes, const std::vector<std::string>& kept_keys);

  /// A writer that does nothing if the room has run out.
  Writer write(const Slice& slice, const std::string& key);

  static uint64_t entry_bytes(const Slice& slice);

 private:
  [[nodiscard]] Path path_of(const std::string& key) const;
  bool load_entry(const Slice& slice, const std::string& key, Store store, std::vector<char>& buffer) const;

  Path folder_;
  uint64_t capacity_;
  uint64_t room_ = 0;
};

}  // namespace dllama
