// The web page of `dllama serve`: a chat, and a live view of the cluster.
#pragma once

#include <string_view>

namespace dllama {

/// One HTML document in UTF-8, which loads nothing else.
std::string_view chat_page();

/// Its Content-Security-Policy: only its own script and style run, it calls only its server, and nobody may frame it.
std::string_view chat_page_policy();

}  // namespace dllama
