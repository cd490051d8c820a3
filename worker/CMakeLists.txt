add_library(dllama_worker STATIC reception.cpp session.cpp shard_cache.cpp trusted_roots.cpp worker.cpp)
target_link_libraries(dllama_worker PUBLIC dllama_common PRIVATE PkgConfig::xxhash)
