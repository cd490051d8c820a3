# Builds the page's files into the binary. The scripts are joined into one, in this order.
set(scripts server.js answer_text.js images.js chat.js cluster.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.css ${scripts})

file(READ page.css style)
set(script "")
foreach(name IN LISTS scripts)
  file(READ ${name} text)
  string(APPEND script "${text}")
endforeach()
file(READ page.html html)
string(CONFIGURE "${html}" html @ONLY)

file(CONFIGURE OUTPUT html.cpp @ONLY CONTENT [[
#include "root/api/page/page.h"

std::string_view dllama::chat_page() { return R"page(@html@)page"; }
]])
target_sources(dllama_root PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/html.cpp)
