add_library(dllama_gpu_emulation SHARED emulation/cublas.cpp emulation/runtime.cpp emulation/threads.cpp)
set_target_properties(dllama_gpu_emulation PROPERTIES OUTPUT_NAME cublas SOVERSION 0)
target_include_directories(dllama_gpu_emulation SYSTEM INTERFACE emulation)
target_compile_options(dllama_gpu_emulation PRIVATE -O2)

# The kernels as C++. A misaligned access, or an index past the end of an array, is a trap.
get_target_property(kernel_sources dllama_cuda_kernel_sources INTERFACE_SOURCES)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-fno-strict-aliasing;-fsanitize=alignment,bounds;-fsanitize-undefined-trap-on-error;-Wno-unknown-pragmas;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")

add_library(dllama_gpu_test_cases OBJECT model_test.cpp parts_test.cpp vision_test.cpp)
target_link_libraries(dllama_gpu_test_cases PUBLIC dllama_test_support GTest::gtest_main)

# Its own objects define open_gpu, so the linker never takes the one in dllama_common.
add_executable(emulated_gpu_tests start_test.cpp)
target_link_libraries(emulated_gpu_tests
  PRIVATE dllama_gpu_test_cases dllama_cuda_host_sources dllama_cuda_kernel_sources dllama_gpu_emulation)
target_compile_definitions(emulated_gpu_tests PRIVATE DLLAMA_CUDA_LIBRARIES="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(emulated_gpu_tests dllama)
gtest_discover_tests(emulated_gpu_tests TEST_PREFIX Emulated NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)

if(DLLAMA_HAS_CUDA)
  add_executable(gpu_tests)
  target_link_libraries(gpu_tests PRIVATE dllama_gpu_test_cases)
  add_dependencies(gpu_tests dllama)
  gtest_discover_tests(gpu_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)
endif()
