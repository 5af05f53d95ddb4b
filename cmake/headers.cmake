# For a cross-compiler. Most libraries are headers alone, so this machine's serve. They are linked into
# a folder of their own, as /usr/include also has Linux's C library.
set(QUANTGATE_HEADERS ${CMAKE_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${QUANTGATE_HEADERS})
file(GLOB curl /usr/include/*/curl)
foreach(folder boost CLI eigen3/Eigen fmt hwy nlohmann toml++ ${curl})
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY /usr/include)
  cmake_path(GET folder FILENAME name)
  file(CREATE_LINK ${folder} ${QUANTGATE_HEADERS}/${name} SYMBOLIC)
endforeach()
