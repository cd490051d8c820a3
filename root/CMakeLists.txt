find_package(CURL REQUIRED)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG 1.6.32 REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(dllama_root STATIC ${sources})
target_link_libraries(dllama_root
  PUBLIC dllama_common
  PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::utf8proc
          PkgConfig::xxhash JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::microhttpd)
add_subdirectory(api/page)
