#include "common/system/memory.h"

#include <sys/mman.h>

#include <cstdint>

#include "common/system/error.h"
#include "common/system/report.h"
#include "kernels/weight_type.h"

namespace dllama {

Pages::Pages(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20U;
  if (bytes == 0) return;
  const bool huge = bytes >= kHugePage;
  const size_t mapped = bytes + (huge ? kHugePage : 0);
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw Error("cannot allocate {}: {}", format_bytes(bytes), last_system_error());
  mapping_.reset(start, [mapped](void* address) { munmap(address, mapped); });
  data_ = static_cast<std::byte*>(start);
  if (huge) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    data_ += round_up(address, kHugePage) - address;
    madvise(data_, bytes, MADV_HUGEPAGE);  // only a hint: small pages work too
    // Clearing a huge page can take milliseconds, which should not fall on the first token.
    *data_ = std::byte{0};
  }
}

}  // namespace dllama
