pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

add_library(dllama_common STATIC
  model/cpu/attention.cpp
  model/cpu/cpu_device.cpp
  model/cpu/cpu_linear.cpp
  model/cpu/cpu_logits.cpp
  model/cpu/feed_forward.cpp
  model/cpu/products.cpp
  model/cpu/routing.cpp
  model/footprint.cpp
  model/gpu_check.cpp
  model/local_node.cpp
  model/logits.cpp
  model/messages.cpp
  model/plan.cpp
  model/rank.cpp
  model/shard_weights.cpp
  model/spec.cpp
  model/speed.cpp
  model/step.cpp
  net/address.cpp
  net/channel.cpp
  net/discovery.cpp
  net/emulated_link.cpp
  net/exchange.cpp
  net/handshake.cpp
  net/identity.cpp
  net/mesh.cpp
  net/partial_sums.cpp
  net/tcp.cpp
  net/tls_link.cpp
  system/files.cpp
  system/interrupt.cpp
  system/machine.cpp
  system/memory.cpp
  system/report.cpp
  system/thread_pool.cpp)
target_include_directories(dllama_common SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_compile_definitions(dllama_common PRIVATE ASIO_NO_DEPRECATED)
target_link_libraries(dllama_common
  PUBLIC dllama_kernels dllama_proto fmt::fmt Threads::Threads
  PRIVATE OpenSSL::SSL PkgConfig::hwloc PkgConfig::xxhash)

# The tests build these once more, against an emulated GPU.
add_library(dllama_cuda_host_sources INTERFACE)
target_sources(dllama_cuda_host_sources INTERFACE
  model/cuda/blas.cpp
  model/cuda/cuda_attention.cpp
  model/cuda/cuda_device.cpp
  model/cuda/cuda_gpu.cpp
  model/cuda/cuda_linear.cpp
  model/cuda/cuda_logits.cpp
  model/cuda/multiplier.cpp
  model/cuda/stream.cpp)
target_link_libraries(dllama_cuda_host_sources INTERFACE ${CMAKE_DL_LIBS})
if(DLLAMA_HAS_CUDA)
  target_link_libraries(dllama_common PRIVATE dllama_cuda_host_sources dllama_cuda_kernels)
  set_source_files_properties(model/cuda/blas.cpp
    PROPERTIES COMPILE_DEFINITIONS DLLAMA_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
else()
  target_sources(dllama_common PRIVATE model/cuda/absent.cpp)
endif()
