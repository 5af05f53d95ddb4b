# Cross-compiles for arm64 macOS on Debian, with Zig's compiler. Nothing here can run the result.
#
#   cmake -B build-macos --toolchain cmake/macos/zig.cmake
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/cc)
set(CMAKE_CXX_COMPILER ${CMAKE_CURRENT_LIST_DIR}/c++)
set(CMAKE_AR ${CMAKE_CURRENT_LIST_DIR}/ar)
set(CMAKE_RANLIB true)
set(CMAKE_INSTALL_NAME_TOOL true)

# Zig has only the C library of macOS. These files list what is called of its two others.
set(curl_LIBRARY ${CMAKE_CURRENT_LIST_DIR}/libcurl.tbd)
set(Iconv_IS_BUILT_IN OFF)
set(Iconv_LIBRARY ${CMAKE_CURRENT_LIST_DIR}/libiconv.tbd)
include(${CMAKE_CURRENT_LIST_DIR}/../headers.cmake)
set(Iconv_INCLUDE_DIR ${QUANTGATE_HEADERS})
