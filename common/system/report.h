// Notices and progress, all on stderr.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/system/clock.h"

namespace dllama {

/// Such as "1.5 GB". A kB is 1,024 bytes.
std::string format_bytes(uint64_t bytes);

std::string to_hex(std::span<const std::byte> bytes);

/// The text of errno.
std::string last_system_error();

/// Spells out control characters, so that text from a file or a peer stays on its line and cannot drive the terminal.
std::string printable(std::string_view text);

void write_notice(std::string_view line);

template <class... Args>
void notice(fmt::format_string<Args...> format, Args&&... args) {
  write_notice(fmt::format(format, std::forward<Args>(args)...));
}

/// Bars for transfers that run side by side: redrawn in place on a terminal, an occasional line elsewhere.
/// A transfer that ends at once shows nothing.
class ProgressBars {
 public:
  ProgressBars() = default;
  ProgressBars(const ProgressBars&) = delete;
  ProgressBars& operator=(const ProgressBars&) = delete;
  ~ProgressBars();

  size_t add(std::string label, uint64_t total_bytes, uint64_t done_bytes = 0);
  void update(size_t bar, uint64_t done_bytes);
  /// A line for each bar.
  [[nodiscard]] std::string text() const;

 private:
  struct Bar {
    std::string label;
    uint64_t total;
    uint64_t done;
    uint64_t done_at_start;
    Clock::time_point start;
    Clock::time_point updated;
  };

  void draw();

  std::vector<Bar> bars_;
  size_t lines_drawn_ = 0;
  Clock::time_point last_draw_ = Clock::now();
};

}  // namespace dllama
