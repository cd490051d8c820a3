# Tests are many and their own code is not hot, so they are built for compile speed.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O1>)

find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(kernel_tests kernels/attention_test.cpp kernels/multiply_test.cpp kernels/rowwise_test.cpp
                            kernels/stored_rows_test.cpp)
target_link_libraries(kernel_tests PRIVATE dllama_kernels GTest::gtest_main)

get_property(isa_objects GLOBAL PROPERTY DLLAMA_ISA_OBJECTS)
add_test(NAME Kernels.ShareNoCodeBetweenInstructionSets
         COMMAND sh -c "symbols=$(${CMAKE_NM} -C \"$@\") && ! echo \"$symbols\" | grep ' W '" sh ${isa_objects})
gtest_discover_tests(kernel_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST)

find_package(CURL REQUIRED)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
add_library(dllama_test_support STATIC
  support/api_server.cpp support/image_files.cpp support/model_writers.cpp support/process.cpp
  support/reference_model.cpp support/scripted_model.cpp support/test_model.cpp support/vision_models.cpp)
target_link_libraries(dllama_test_support PUBLIC dllama_root dllama_worker nlohmann_json::nlohmann_json JPEG::JPEG PNG::PNG
                                          PRIVATE CURL::libcurl)
target_compile_definitions(dllama_test_support PUBLIC DLLAMA_BINARY="$<TARGET_FILE:dllama>"
                                                      DLLAMA_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
set_source_files_properties(support/reference_model.cpp PROPERTIES COMPILE_OPTIONS -O3)

add_executable(write_random_model support/write_random_model.cpp)
target_link_libraries(write_random_model PRIVATE dllama_test_support)

add_executable(write_scripted_model support/write_scripted_model.cpp)
target_link_libraries(write_scripted_model PRIVATE dllama_test_support)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS common/*_test.cpp end_to_end/*_test.cpp root/*_test.cpp worker/*_test.cpp)
add_executable(dllama_tests ${sources})
target_link_libraries(dllama_tests PRIVATE dllama_test_support GTest::gtest_main OpenSSL::Crypto)
add_dependencies(dllama_tests dllama)
# These hold nodes to the CPU's bits, so they must not find a GPU.
gtest_discover_tests(dllama_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
                     PROPERTIES TIMEOUT 900 ENVIRONMENT CUDA_VISIBLE_DEVICES=)

if(NOT DLLAMA_SANITIZE) # ASan does not follow the emulation's fibers
  add_subdirectory(cuda)
endif()

# ThreadSanitizer needs only the code that shares memory between threads to be built for it.
set(threaded net/channel.cpp net/exchange.cpp net/mesh.cpp net/partial_sums.cpp system/thread_pool.cpp)
list(TRANSFORM threaded PREPEND ${PROJECT_SOURCE_DIR}/common/)
add_executable(race_tests EXCLUDE_FROM_ALL common/net/exchange_test.cpp common/system/thread_pool_test.cpp ${threaded})
target_compile_options(race_tests PRIVATE -g1 -fsanitize=thread)
target_link_libraries(race_tests PRIVATE -fsanitize=thread dllama_common GTest::gtest_main)

# Declared in every build, so that clang-tidy knows their flags.
file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz_targets PUBLIC dllama_test_support)
if(DLLAMA_SANITIZE)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE -fsanitize=fuzzer fuzz_targets)
endif()
