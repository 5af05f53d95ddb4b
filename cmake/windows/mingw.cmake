# Cross-compiles quantgate for Windows on Debian: cmake -B build-windows --toolchain cmake/windows/mingw.cmake
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

# Most libraries are headers alone, so this machine's serve. They are linked into a folder of their
# own, as /usr/include also has Linux's C library.
set(QUANTGATE_HEADERS ${CMAKE_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${QUANTGATE_HEADERS})
foreach(folder boost CLI eigen3/Eigen fmt hwy nlohmann toml++)
  cmake_path(GET folder FILENAME name)
  file(CREATE_LINK /usr/include/${folder} ${QUANTGATE_HEADERS}/${name} SYMBOLIC)
endforeach()
