# Writes the words of a build tree's C++ compiler and of its emulator to two files, one to a line.
# A toolchain file's settings are in no cache, and only a project can evaluate that file.
cmake_minimum_required(VERSION 3.14)
project(cross_tools NONE)

load_cache("${TREE}" READ_WITH_PREFIX "" CMAKE_CACHE_MAJOR_VERSION CMAKE_CACHE_MINOR_VERSION
  CMAKE_CACHE_PATCH_VERSION CMAKE_CROSSCOMPILING_EMULATOR CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN
  CMAKE_CXX_COMPILER_TARGET CMAKE_CXX_FLAGS CMAKE_EXE_LINKER_FLAGS CMAKE_SYSROOT)
set(version ${CMAKE_CACHE_MAJOR_VERSION}.${CMAKE_CACHE_MINOR_VERSION}.${CMAKE_CACHE_PATCH_VERSION})
file(GLOB versions RELATIVE "${TREE}/CMakeFiles" "${TREE}/CMakeFiles/${version}*")
list(GET versions 0 version)
include("${TREE}/CMakeFiles/${version}/CMakeSystem.cmake")
include("${TREE}/CMakeFiles/${version}/CMakeCXXCompiler.cmake")

separate_arguments(compiler UNIX_COMMAND
  "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}")
list(INSERT compiler 0 "${CMAKE_CXX_COMPILER}")
if(CMAKE_SYSROOT)
  list(APPEND compiler "--sysroot=${CMAKE_SYSROOT}")
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND CMAKE_CXX_COMPILER_TARGET)
  list(APPEND compiler "--target=${CMAKE_CXX_COMPILER_TARGET}")
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN)
  list(APPEND compiler "--gcc-toolchain=${CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN}")
endif()

list(JOIN compiler "\n" lines)
file(WRITE "${PROJECT_BINARY_DIR}/compiler" "${lines}")
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "\n" lines)
file(WRITE "${PROJECT_BINARY_DIR}/emulator" "${lines}")
