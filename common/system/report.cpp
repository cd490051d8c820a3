#include "common/system/report.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace dllama {
namespace {

bool on_terminal() {
  static const bool terminal = isatty(STDERR_FILENO) != 0;
  return terminal;
}

}  // namespace

std::string format_bytes(uint64_t bytes) {
  const double kilobytes = static_cast<double>(bytes) / 1024;
  if (kilobytes >= 1024 * 1024) return fmt::format("{:.2f} GB", kilobytes / (1024 * 1024));
  if (kilobytes >= 1024) return fmt::format("{:.1f} MB", kilobytes / 1024);
  return fmt::format("{:.0f} kB", kilobytes);
}

std::string to_hex(std::span<const std::byte> bytes) {
  std::string text;
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned>(byte));
  return text;
}

std::string last_system_error() { return std::generic_category().message(errno); }

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '\n') {
      result += "\\n";
    } else if (code < 0x20 || code == 0x7F) {
      result += fmt::format("\\x{:02x}", code);
    } else if (code >= 0x80 && code < 0xA0 && result.ends_with('\xC2')) {
      result.pop_back();
      result += fmt::format("\\u{:04x}", code);
    } else {
      result += letter;
    }
  }
  return result;
}

void write_notice(std::string_view line) { std::fputs((printable(line) + '\n').c_str(), stderr); }

ProgressBars::~ProgressBars() {
  if (lines_drawn_ > 0) draw();
}

size_t ProgressBars::add(std::string label, uint64_t total_bytes, uint64_t done_bytes) {
  bars_.push_back({std::move(label), total_bytes, done_bytes, done_bytes, Clock::now(), Clock::now()});
  return bars_.size() - 1;
}

void ProgressBars::update(size_t bar, uint64_t done_bytes) {
  const Clock::time_point now = Clock::now();
  bars_[bar].done = done_bytes;
  bars_[bar].updated = now;
  if (now - last_draw_ >= std::chrono::milliseconds(on_terminal() ? 200 : 3000)) draw();
}

std::string ProgressBars::text() const {
  constexpr size_t kWidth = 20;
  std::string lines;
  for (const Bar& bar : bars_) {
    const size_t filled = bar.done < bar.total ? bar.done * kWidth / bar.total : kWidth;
    const double seconds = std::max(to_seconds(bar.updated - bar.start), 1e-3);
    const auto rate = static_cast<uint64_t>(static_cast<double>(bar.done - bar.done_at_start) / seconds);
    const std::string figures =
        fmt::format("{} of {}, {}/s", format_bytes(bar.done), format_bytes(bar.total), format_bytes(rate));
    lines += fmt::format("[{:<{}}] {:<32} {}\n", std::string(filled, '#'), kWidth, figures, printable(bar.label));
  }
  return lines;
}

void ProgressBars::draw() {
  std::string frame = text();
  if (on_terminal()) {
    // A line that wrapped would spoil the count of lines to go back over, so wrapping is off while they are written.
    frame = fmt::format("\x1b[?7l{}\x1b[?7h", frame);
    if (lines_drawn_ > 0) frame = fmt::format("\x1b[{}A\x1b[J{}", lines_drawn_, frame);
  }
  std::fputs(frame.c_str(), stderr);
  lines_drawn_ = bars_.size();
  last_draw_ = Clock::now();
}

}  // namespace dllama
