cmake_minimum_required(VERSION 3.25)
project(dllama VERSION 0.1.0 LANGUAGES CXX)

option(DLLAMA_TESTS "Build the tests and the kernel benchmarks" OFF)
option(DLLAMA_WERROR "Treat compiler warnings as errors" OFF)
option(DLLAMA_KERNELS_ONLY "Build only the kernels and their tests, as a cross build does" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${DLLAMA_WERROR})
# Only the kernels gain from more than -O2, and they ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Ranks must round alike on any hardware, so the compiler may not fuse a multiply and an add by itself.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
add_subdirectory(kernels)

if(NOT DLLAMA_KERNELS_ONLY)
  find_package(PkgConfig REQUIRED)
  find_package(fmt REQUIRED)
  find_package(OpenSSL 3 REQUIRED)
  pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
  add_subdirectory(proto)
  add_subdirectory(common)
  add_subdirectory(worker)
  add_subdirectory(root)
  add_subdirectory(tools)
endif()

if(DLLAMA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
