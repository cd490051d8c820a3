# Turns on the CUDA language and sets DLLAMA_HAS_CUDA, if there is a toolkit that will do.
find_package(CUDAToolkit 12.0 QUIET)
if(CUDAToolkit_FOUND AND TARGET CUDA::cublas)
  if(NOT DEFINED ENV{CUDACXX})
    set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(NOT CMAKE_CUDA_COMPILER OR NOT TARGET CUDA::cublas)
  message(STATUS "Building without CUDA, which needs a toolkit from 12.0 on, with cuBLAS, that accepts the C++ compiler")
  return()
endif()

# Code for x.0 runs on every x.y. The driver compiles the last entry's PTX for any other GPU.
set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
if(DLLAMA_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${DLLAMA_CUDA_ARCHITECTURES})
elseif(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(PREPEND CMAKE_CUDA_ARCHITECTURES 120-real)
endif()
if(NOT DEFINED CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
enable_language(CUDA)
# Or the linker would take the older C++ library of nvcc's host compiler.
list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX /gcc/)
set(CMAKE_CUDA_STANDARD 20) # the newest that nvcc has, which binds the headers that the kernels include too
set(DLLAMA_HAS_CUDA ON)
