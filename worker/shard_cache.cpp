#include "worker/shard_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "common/system/bytes.h"
#include "common/system/error.h"
#include "common/system/report.h"

namespace dllama {
namespace {

namespace fs = std::filesystem;

/// The cache never takes the last of a disk.
constexpr uint64_t kDiskReserve = uint64_t{1} << 30U;

/// Also ties the piece to its entry and to its place there.
uint64_t checksum(std::span<const std::byte> piece, const std::string& key, size_t index) {
  return XXH3_64bits(piece.data(), piece.size()) ^ XXH3_64bits_withSeed(key.data(), key.size(), index);
}

void report_failure(const std::exception& failure) { notice("Weights are not being cached: {}", failure.what()); }

}  // namespace

uint64_t ShardCache::entry_bytes(const Slice& slice) {
  return slice.bytes() + slice.pieces().size() * sizeof(uint64_t);
}

Path ShardCache::path_of(const std::string& key) const { return folder_ / to_hex(bytes_of(key)); }

std::vector<size_t> ShardCache::load(const std::vector<Slice>& slices, const std::vector<std::string>& keys,
                                     Store store, ThreadPool& pool) const {
  std::vector<uint8_t> loaded(slices.size());
  std::vector<std::vector<char>> buffers(pool.size());
  pool.run(keys.size(), [&](size_t index, size_t thread) {
    loaded[index] = load_entry(slices[index], keys[index], store, buffers[thread]) ? 1 : 0;
  });
  std::vector<size_t> missing;
  for (size_t index = 0; index < slices.size(); ++index) {
    if (loaded[index] == 0) missing.push_back(index);
  }
  return missing;
}

bool ShardCache::load_entry(const Slice& slice, const std::string& key, Store store, std::vector<char>& buffer) const {
  const Path path = path_of(key);
  std::ifstream file(path, std::ios::binary);
  std::error_code ignored;
  size_t index = 0;
  for (const Slice& piece : slice.pieces()) {
    buffer.resize(std::max(buffer.size(), piece.bytes()));
    const std::span<const std::byte> bytes = std::as_bytes(std::span(buffer)).first(piece.bytes());
    uint64_t stored_checksum = 0;
    file.read(buffer.data(), static_cast<std::streamsize>(bytes.size()));
    file.read(reinterpret_cast<char*>(&stored_checksum), sizeof stored_checksum);
    if (!file || stored_checksum != checksum(bytes, key, index++)) {
      fs::remove(path, ignored);
      return false;
    }
    store(piece, {bytes.data(), piece.row_size(), piece.rows.size()});
  }
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return true;
}

void ShardCache::make_room(uint64_t bytes, const std::vector<std::string>& kept_keys) {
  struct Entry {
    fs::file_time_type used;
    uint64_t size;
    Path path;
  };
  room_ = 0;
  try {
    fs::create_directories(folder_);
    std::set<Path> kept;
    for (const std::string& key : kept_keys) kept.insert(path_of(key));
    std::vector<Entry> droppable;
    uint64_t used = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      std::error_code gone;  // another worker on this machine may be at work here too
      const uint64_t size = entry.file_size(gone);
      if (gone) continue;
      used += size;
      if (!kept.contains(entry.path())) droppable.push_back({entry.last_write_time(gone), size, entry.path()});
    }
    const uint64_t disk = used + fs::space(folder_).available;
    const uint64_t limit = std::min(capacity_, disk - std::min(disk, kDiskReserve));
    std::ranges::sort(droppable, [](const Entry& a, const Entry& b) { return a.used > b.used; });
    for (; used + bytes > limit && !droppable.empty(); droppable.pop_back()) {
      fs::remove(droppable.back().path);
      used -= droppable.back().size;
    }
    room_ = limit - std::min(limit, used);
  } catch (const fs::filesystem_error& failure) {
    report_failure(failure);
  }
}

ShardCache::Writer ShardCache::write(const Slice& slice, const std::string& key) {
  Writer writer;
  if (entry_bytes(slice) > room_) return writer;
  try {
    writer.file_ = std::make_unique<AtomicFile>(path_of(key));
    writer.key_ = key;
    writer.pieces_ = slice.pieces().size();
    room_ -= entry_bytes(slice);
  } catch (const Error& failure) {
    report_failure(failure);
    room_ = 0;
  }
  return writer;
}

void ShardCache::Writer::add(std::span<const std::byte> piece) {
  if (!file_) return;
  try {
    const uint64_t sum = checksum(piece, key_, written_);
    file_->write(piece);
    file_->write(std::as_bytes(std::span(&sum, 1)));
    if (++written_ == pieces_) file_->commit();
  } catch (const Error& failure) {
    report_failure(failure);
    file_.reset();
  }
}

}  // namespace dllama
