#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/model/step.h"

namespace dllama {

/// A token, or a row of an image.
using RowKey = uint64_t;

/// The KV cache's pages, as a tree of the prefixes that they hold. Pages that no sequence uses keep their rows until
/// they are needed, and the one that was used longest ago goes first.
class PagePool {
 public:
  /// One sequence's pages.
  struct Lease {
    std::vector<uint32_t> pages;
    /// How many rows they hold.
    size_t rows = 0;
  };

  explicit PagePool(size_t pages);

  [[nodiscard]] size_t size() const { return pages_.size() - 1; }
  [[nodiscard]] size_t in_use() const { return in_use_; }

  /// Pages for all the rows, which hold as many of them as are cached but never the last. Nothing if there is no room.
  /// It may add a copy, which must be made before the next rows are computed.
  std::optional<Lease> acquire(std::span<const RowKey> rows, std::vector<PageCopy>& copies);
  /// Adds pages until there are enough for that many rows. False if there is no room.
  bool grow(Lease& lease, size_t rows);
  /// Records that the pages now hold these rows, of which the lease's own are the first.
  void fill(Lease& lease, std::span<const RowKey> rows);
  void release(Lease& lease);

 private:
  struct Page {
    std::vector<RowKey> rows;
    uint32_t parent = 0;
    std::vector<uint32_t> children;
    size_t users = 0;
    /// 0 for an empty page.
    uint64_t last_use = 0;
  };

  /// The last page of a lease, or the tree's root, which is no real page.
  [[nodiscard]] uint32_t tip(const Lease& lease) const { return lease.pages.empty() ? size() : lease.pages.back(); }
  /// The child that starts with most of the rows, and with how many.
  [[nodiscard]] std::pair<uint32_t, size_t> best_child(uint32_t page, std::span<const RowKey> rows) const;
  void take(Lease& lease, uint32_t page);
  void take_part(Lease& lease, uint32_t page, std::span<const RowKey> rows, std::vector<PageCopy>& copies);
  void empty(uint32_t page);

  std::vector<Page> pages_;
  size_t in_use_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace dllama
