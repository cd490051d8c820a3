#include "root/files/text_file.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "common/system/error.h"
#include "common/system/report.h"
#include "root/text/utf8.h"

namespace dllama {

void check_text(std::string_view text, std::string_view name) {
  // English in UTF-16 without a byte-order mark is valid UTF-8, with a zero after each letter.
  const size_t offset = std::min(text.find('\0'), find_invalid_utf8(text).value_or(std::string_view::npos));
  if (offset < text.size()) throw Error("{} is not UTF-8 at byte {}; save it as UTF-8", name, offset);
}

std::string read_text_file(const Path& path, size_t most_bytes) {
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::string text;
  for (std::array<char, 1 << 16> buffer{}; file && text.size() <= most_bytes;) {
    file.read(buffer.data(), buffer.size());
    text.append(buffer.data(), static_cast<size_t>(file.gcount()));
  }
  if (text.size() > most_bytes) throw Error("{} is larger than {}", path.string(), format_bytes(most_bytes));
  if (!file.eof()) throw Error("cannot read {}: {}", path.string(), last_system_error());
  check_text(text, path.string());
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  return replace_all(std::string_view(text).substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0),
                     "\r\n", "\n");
}

}  // namespace dllama
