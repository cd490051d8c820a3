#pragma once

#include <string>

#include "common/system/files.h"

namespace dllama {

/// A UTF-8 file, or stdin for "-", without its byte-order mark and with CRLF read as LF. Throws Error.
std::string read_text_file(const Path& path, size_t most_bytes);

}  // namespace dllama
