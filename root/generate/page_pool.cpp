#include "root/generate/page_pool.h"

#include <algorithm>
#include <utility>

namespace dllama {

PagePool::PagePool(size_t pages) : pages_(pages + 1) {}

std::pair<uint32_t, size_t> PagePool::best_child(uint32_t page, std::span<const RowKey> rows) const {
  std::pair<uint32_t, size_t> best{0, 0};
  for (const uint32_t child : pages_[page].children) {
    const std::vector<RowKey>& held = pages_[child].rows;
    const size_t count = std::ranges::mismatch(held, rows).in1 - held.begin();
    // Of two pages with the same rows, the later is the one that has been built on.
    if (count > best.second || (count == best.second && pages_[child].last_use > pages_[best.first].last_use))
      best = {child, count};
  }
  return best;
}

std::optional<PagePool::Lease> PagePool::acquire(std::span<const RowKey> rows, std::vector<PageCopy>& copies) {
  Lease lease;
  const auto next_match = [&] {
    return best_child(tip(lease), rows.subspan(lease.rows, rows.size() - 1 - lease.rows));
  };
  auto match = next_match();
  for (; match.second == kPagePositions; match = next_match()) {
    take(lease, match.first);
    lease.rows += kPagePositions;
  }
  if (in_use_ + ceil_div(rows.size(), kPagePositions) - lease.pages.size() > size()) {
    release(lease);
    return std::nullopt;
  }
  if (match.second > 0) take_part(lease, match.first, rows.first(lease.rows + match.second), copies);
  grow(lease, rows.size());
  return lease;
}

/// Goes on in the page itself if little is lost by that, and otherwise in a copy.
void PagePool::take_part(Lease& lease, uint32_t page, std::span<const RowKey> rows, std::vector<PageCopy>& copies) {
  constexpr size_t kFewRows = 16;
  const size_t count = rows.size() - lease.rows;
  Page& source = pages_[page];
  const bool loses_little = source.children.empty() && source.rows.size() <= count + kFewRows;
  if (source.users == 0 && (loses_little || in_use_ + 1 == size())) {
    while (!source.children.empty()) empty(source.children.back());
    source.rows.clear();
    take(lease, page);
  } else {
    ++source.users;  // so that it is not chosen for its own copy
    grow(lease, rows.size());
    --source.users;
    copies.push_back({page, lease.pages.back()});
  }
  fill(lease, rows);
}

void PagePool::take(Lease& lease, uint32_t page) {
  if (pages_[page].users++ == 0) ++in_use_;
  pages_[page].last_use = ++clock_;
  lease.pages.push_back(page);
}

bool PagePool::grow(Lease& lease, size_t rows) {
  while (lease.pages.size() * kPagePositions < rows) {
    const auto age = [](const Page& page) {
      return page.users == 0 && page.children.empty() ? page.last_use : UINT64_MAX;
    };
    const auto oldest = std::min_element(pages_.begin(), pages_.end() - 1,
                                         [&](const Page& a, const Page& b) { return age(a) < age(b); });
    if (age(*oldest) == UINT64_MAX) return false;
    const auto page = static_cast<uint32_t>(oldest - pages_.begin());
    empty(page);
    oldest->parent = tip(lease);
    pages_[oldest->parent].children.push_back(page);
    take(lease, page);
  }
  return true;
}

void PagePool::fill(Lease& lease, std::span<const RowKey> rows) {
  for (; lease.rows < rows.size(); ++lease.rows)
    pages_[lease.pages[lease.rows / kPagePositions]].rows.push_back(rows[lease.rows]);
}

void PagePool::release(Lease& lease) {
  for (; !lease.pages.empty(); lease.pages.pop_back()) {
    Page& page = pages_[lease.pages.back()];
    page.last_use = ++clock_;
    if (--page.users > 0) continue;
    --in_use_;
    if (page.rows.empty()) empty(lease.pages.back());
  }
  lease.rows = 0;
}

/// Takes a page that nobody uses out of the tree, with all below it.
void PagePool::empty(uint32_t page) {
  if (pages_[page].last_use != 0) std::erase(pages_[pages_[page].parent].children, page);
  for (std::vector<uint32_t> left{page}; !left.empty();) {
    const Page dropped = std::exchange(pages_[left.back()], {});
    left.pop_back();
    left.insert(left.end(), dropped.children.begin(), dropped.children.end());
  }
}

}  // namespace dllama
