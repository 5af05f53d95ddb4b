cmake_minimum_required(VERSION 3.25)
project(quantgate VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_package(benchmark REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 3.4 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

# Without fused multiply-add, inputs and figures are the same bytes on every platform.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fopenmp-simd)

function(quantgate_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(quantgate_${name} STATIC ${sources})
  target_include_directories(quantgate_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(quantgate_${name} PUBLIC ${ARG_USES})
endfunction()

quantgate_library(base SOURCES base/*.cpp USES fmt::fmt-header-only OpenSSL::Crypto ${CSV_LIBRARY})
quantgate_library(model
  SOURCES model/*.cpp model/forward/architecture.cpp model/forward/forward.cpp
          model/forward/multiply.cpp
  USES quantgate_base Boost::headers Eigen3::Eigen nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(quantgate_model SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})

function(quantgate_multiply name)
  add_library(multiply_${name} OBJECT model/forward/multiply_kernel.cpp)
  target_include_directories(multiply_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(multiply_${name} PRIVATE Eigen3::Eigen)
  target_compile_definitions(multiply_${name} PRIVATE
    QUANTGATE_MULTIPLY=multiply_${name} Eigen=Eigen_${name})
  # GCC 12 warns inside its own AVX-512 intrinsics.
  target_compile_options(multiply_${name} PRIVATE
    -O3 ${ARGN} -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_sources(quantgate_model PRIVATE $<TARGET_OBJECTS:multiply_${name}>)
endfunction()
quantgate_multiply(plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  quantgate_multiply(avx2 -mavx2 -mfma)
  quantgate_multiply(avx512 -mavx512f -mavx512dq -mfma)
endif()

quantgate_library(quant SOURCES quant/*.cpp USES quantgate_base Eigen3::Eigen Threads::Threads)
# harness/adapter is missing here: it is compiled at run time, against the build under test.
quantgate_library(harness
  SOURCES harness/baseline/*.cpp harness/build/*.cpp harness/cache/*.cpp harness/diff/*.cpp
          harness/explain/*.cpp harness/history/*.cpp harness/import/*.cpp harness/report/*.cpp
          harness/run/*.cpp harness/speed/speed.cpp harness/speed/workloads.cpp harness/stats/*.cpp
          harness/worker/*.cpp
  USES quantgate_model quantgate_quant ${CMAKE_DL_LIBS})
target_include_directories(quantgate_harness SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_compile_definitions(quantgate_harness PUBLIC
  QUANTGATE_RESOURCES="${PROJECT_SOURCE_DIR}" QUANTGATE_VERSION="${PROJECT_VERSION}")

add_library(quantgate_stopwatch MODULE harness/speed/stopwatch.cpp)
target_link_libraries(quantgate_stopwatch PRIVATE benchmark::benchmark)

file(GLOB cli_sources CONFIGURE_DEPENDS harness/cli/*.cpp)
add_executable(quantgate ${cli_sources})
set_source_files_properties(${cli_sources} PROPERTIES COMPILE_OPTIONS -O1)  # CLI11 compiles slowly
add_dependencies(quantgate quantgate_stopwatch)
target_link_libraries(quantgate PRIVATE quantgate_harness CLI11::CLI11)
# Workers are forks of this program, and the build that they load may bring a newer libstdc++. So
# the program holds its own privately, and links no C++ shared library (hence header-only fmt).
set(PRIVATE_LIBSTDCXX -static-libstdc++ -Wl,--exclude-libs,ALL)
target_link_options(quantgate PRIVATE ${PRIVATE_LIBSTDCXX})

include(cmake/install.cmake)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
