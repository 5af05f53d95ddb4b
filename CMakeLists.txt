cmake_minimum_required(VERSION 3.22)
project(quantgate VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_package(Threads REQUIRED)
include(cmake/libraries.cmake)

# Without fused multiply-add, inputs and figures are the same bytes on every platform.
add_compile_options(-Wall -Wextra -Werror=switch -Wno-missing-field-initializers -ffp-contract=off -fopenmp-simd)

if(WIN32)
  set(other_systems "linux|macos|posix")
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _FILE_OFFSET_BITS=64 _USE_MATH_DEFINES)
  # GCC aligns the stack to only 16 bytes there, and keeps AVX registers on it as if it had more.
  add_compile_options(-Wa,-mbig-obj,-muse-unaligned-vector-move)
elseif(APPLE)
  set(other_systems "linux|windows")
else()
  set(other_systems "macos|windows")
endif()

# Each folder is a library that offers only its own headers, through a link in the build tree. So a
# file can include those of the libraries that it USES, and of theirs, and no others.
function(quantgate_library folder)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "EXCEPT;USES")
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "_(${other_systems})\\.cpp$")
  if(ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${ARG_EXCEPT}")
  endif()
  add_library(quantgate_${name} STATIC ${sources})

  set(link ${PROJECT_BINARY_DIR}/include/${name}/${folder})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${link} SYMBOLIC)
  target_include_directories(quantgate_${name} PUBLIC ${PROJECT_BINARY_DIR}/include/${name})
  list(TRANSFORM ARG_USES PREPEND quantgate_ REGEX "^[a-z]+$")
  target_link_libraries(quantgate_${name} PUBLIC ${ARG_USES})
endfunction()

quantgate_library(base USES headers::boost fmt::fmt ${system_libraries})
target_include_directories(quantgate_base SYSTEM PUBLIC ${CSV_INCLUDE_DIR})
target_link_libraries(quantgate_base PRIVATE ${CSV_LIBRARY})
target_compile_definitions(quantgate_base PUBLIC
  QUANTGATE_RESOURCES="${PROJECT_SOURCE_DIR}" QUANTGATE_VERSION="${PROJECT_VERSION}")
quantgate_library(model EXCEPT "/multiply_kernel\\.cpp$"
  USES base headers::boost headers::eigen headers::json Threads::Threads)
target_link_libraries(quantgate_model PRIVATE headers::highway)

function(quantgate_multiply name)
  add_library(multiply_${name} OBJECT model/forward/multiply_kernel.cpp)
  target_include_directories(multiply_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(multiply_${name} PRIVATE headers::eigen)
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

quantgate_library(quant USES base headers::eigen)

# In the order in which data flows. docs/architecture.md has the picture.
quantgate_library(harness/record USES model quant)
quantgate_library(harness/judge USES record)
quantgate_library(harness/store USES record)
quantgate_library(harness/report USES record judge)
quantgate_library(harness/config USES record)
target_link_libraries(quantgate_config PRIVATE quantgate_store)  # for upgrade.h
quantgate_library(harness/binaries USES record)
# Without it, any change to a library has every model case measured again.
find_library(ZYDIS_LIBRARY Zydis)
find_path(ZYDIS_INCLUDE_DIR Zydis/Zydis.h)
if(ZYDIS_LIBRARY AND ZYDIS_INCLUDE_DIR AND NOT WIN32 AND NOT APPLE)
  target_compile_definitions(quantgate_binaries PRIVATE QUANTGATE_ZYDIS)
  target_include_directories(quantgate_binaries SYSTEM PRIVATE ${ZYDIS_INCLUDE_DIR})
  target_link_libraries(quantgate_binaries PRIVATE ${ZYDIS_LIBRARY})
endif()
# The worker's own program is compiled at run time, against the build under test.
quantgate_library(harness/worker EXCEPT "/worker/program/" USES binaries)
quantgate_library(harness/cache USES base)
quantgate_library(harness/server USES model)
if(NOT WIN32)
  target_link_libraries(quantgate_server PRIVATE c::curl)
endif()
quantgate_library(harness/source USES binaries cache config)
quantgate_library(harness/run USES config worker cache)
quantgate_library(harness/checks USES judge run server benchmark::benchmark)
quantgate_library(harness/workflow USES checks source store)
quantgate_library(harness/cli EXCEPT "/main\\.cpp$" USES workflow report headers::cli11)
target_link_libraries(quantgate_config PRIVATE headers::toml)

add_executable(quantgate harness/cli/main.cpp)
target_link_libraries(quantgate PRIVATE quantgate_cli)
if(WIN32)
  enable_language(RC)
  target_sources(quantgate PRIVATE cmake/windows/quantgate.rc)
  target_link_options(quantgate PRIVATE -static -Wl,--stack,8388608,--wrap=mbrtowc)
  # windows.h defines plain words as macros, so no other file is compiled together with these.
  file(GLOB_RECURSE windows_sources base/*_windows.cpp harness/*_windows.cpp)
  set_source_files_properties(${windows_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
# These only plan, parse and print, and compile far faster so.
foreach(target quantgate quantgate_cli quantgate_config quantgate_report quantgate_run quantgate_server
    quantgate_workflow)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

include(cmake/install.cmake)

include(CTest)
if(BUILD_TESTING AND NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
  add_subdirectory(tests)
endif()
