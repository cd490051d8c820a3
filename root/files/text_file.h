#pragma once

#include <string>
#include <string_view>

#include "common/system/files.h"

namespace dllama {

/// Throws Error, with `name` in it, unless the text is UTF-8 without zero bytes.
void check_text(std::string_view text, std::string_view name);

/// A UTF-8 file, or stdin for "-", without its byte-order mark and with CRLF read as LF. Throws Error.
std::string read_text_file(const Path& path, size_t most_bytes);

}  // namespace dllama
