find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(dllama
  dllama/bench.cpp
  dllama/bench_chart.cpp
  dllama/flags.cpp
  dllama/inference.cpp
  dllama/info.cpp
  dllama/main.cpp
  dllama/perplexity.cpp
  dllama/plan.cpp
  dllama/setup.cpp
  dllama/tokenize.cpp
  dllama/trust.cpp
  dllama/units.cpp
  dllama/worker.cpp)
target_link_libraries(dllama PRIVATE dllama_root dllama_worker CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(dllama PRIVATE DLLAMA_VERSION="${PROJECT_VERSION}")
set_target_properties(dllama PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(DLLAMA_TESTS)
  find_package(benchmark REQUIRED)
  add_executable(kernel_benchmarks benchmarks/kernel_benchmarks.cpp)
  target_link_libraries(kernel_benchmarks PRIVATE dllama_root benchmark::benchmark)
  add_executable(machine_limits benchmarks/machine_limits.cpp)
  target_link_libraries(machine_limits PRIVATE dllama_common)

  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  if(MPI_FOUND)
    add_executable(exchange_benchmark benchmarks/exchange_benchmark.cpp)
    target_link_libraries(exchange_benchmark PRIVATE dllama_common MPI::MPI_CXX)
  endif()
endif()
