# Debian has no libcsv or Google Benchmark for Windows, so they are built from its source packages.
foreach(package benchmark libcsv)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/debian-source ${package}
    OUTPUT_VARIABLE ${package}_source OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()

enable_language(C)
add_library(csv STATIC ${libcsv_source}/libcsv.c)
set(CSV_LIBRARY csv)
set(CSV_INCLUDE_DIR ${libcsv_source})

file(GLOB sources ${benchmark_source}/src/*.cc)
list(FILTER sources EXCLUDE REGEX "_main\\.cc$")
add_library(benchmark STATIC ${sources})
add_library(benchmark::benchmark ALIAS benchmark)
target_include_directories(benchmark SYSTEM PUBLIC ${benchmark_source}/include)
target_compile_definitions(benchmark PUBLIC BENCHMARK_STATIC_DEFINE PRIVATE HAVE_STD_REGEX)
target_link_libraries(benchmark PRIVATE shlwapi)
set_target_properties(benchmark PROPERTIES UNITY_BUILD OFF)
