find_package(xsimd REQUIRED)

add_library(dllama_kernels STATIC stored_rows.cpp cpu/dispatch.cpp cpu/packing.cpp)
target_compile_options(dllama_kernels PRIVATE -O3)

# Each instruction set is one file, built with its own flags and entered only on a CPU that has them.
function(add_kernel_set name)
  add_library(dllama_isa_${name} OBJECT cpu/isa/${name}.cpp)
  target_compile_options(dllama_isa_${name} PRIVATE -O3 ${ARGN})
  target_link_libraries(dllama_isa_${name} PRIVATE xsimd)
  target_sources(dllama_kernels PRIVATE $<TARGET_OBJECTS:dllama_isa_${name}>)
  set_property(GLOBAL APPEND PROPERTY DLLAMA_ISA_OBJECTS $<TARGET_OBJECTS:dllama_isa_${name}>)
endfunction()

add_kernel_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  add_kernel_set(avx2 ${avx2})
  add_kernel_set(avx_vnni ${avx2} -mavxvnni)
  add_kernel_set(avx512_vnni ${avx2} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mavx512vnni)
  # GCC 12 warns about the deliberately undefined operands inside its own AVX-512 header.
  target_compile_options(dllama_isa_avx512_vnni PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernel_set(neon)
  add_kernel_set(neon_dotprod -march=armv8.2-a+dotprod)
  add_kernel_set(neon_i8mm -march=armv8.2-a+dotprod+i8mm)
else()
  message(FATAL_ERROR "dllama needs a 64-bit x86 or Arm system, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
