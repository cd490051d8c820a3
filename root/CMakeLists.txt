find_package(CURL REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

add_library(dllama_root STATIC
  cluster/cluster.cpp
  cluster/cost_model.cpp
  cluster/known_workers.cpp
  cluster/loader.cpp
  cluster/nodes.cpp
  cluster/planner.cpp
  cluster/shares.cpp
  cluster/supervisor.cpp
  cluster/survey.cpp
  files/dllama_model.cpp
  files/dllama_tokenizer.cpp
  files/gguf.cpp
  files/gguf_model.cpp
  files/gguf_vocabulary.cpp
  files/http.cpp
  files/hub.cpp
  files/huggingface_model.cpp
  files/huggingface_tokenizer.cpp
  files/json_file.cpp
  files/model.cpp
  files/open.cpp
  files/random_model.cpp
  files/rope.cpp
  files/safetensors.cpp
  generate/generate.cpp
  generate/perplexity.cpp
  generate/sampler.cpp
  generate/sequence.cpp
  text/byte_pair.cpp
  text/families.cpp
  text/splitter.cpp
  text/tokenizer.cpp
  text/utf8.cpp)
target_link_libraries(dllama_root
  PUBLIC dllama_common
  PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json PkgConfig::pcre2 PkgConfig::utf8proc
          PkgConfig::xxhash)
