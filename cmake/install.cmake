# What `cmake --install`, the wheel and the .deb carry. The program finds share/quantgate beside its own
# folder, so the tree can be moved.

include(CMakePackageConfigHelpers)
set(share share/quantgate)

install(TARGETS quantgate DESTINATION bin)
if(SKBUILD AND NOT APPLE)
  # A wheel carries the libraries that a compiler does not bring. An old-style rpath holds for theirs too.
  set_target_properties(quantgate PROPERTIES INSTALL_RPATH $ORIGIN/../lib/quantgate)
  target_link_options(quantgate PRIVATE -Wl,--disable-new-dtags)
  install(CODE "set(program $<TARGET_FILE:quantgate>)")
  install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
      CONFLICTING_DEPENDENCIES_PREFIX twice
      PRE_EXCLUDE_REGEXES "^(ld-|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so)")
    foreach(name ${twice_FILENAMES})
      list(GET twice_${name} -1 library)
      list(APPEND libraries ${library})
    endforeach()
    foreach(library ${libraries})
      cmake_path(GET library FILENAME name)
      configure_file(${library} ${CMAKE_INSTALL_PREFIX}/lib/quantgate/${name} COPYONLY)
    endforeach()]])
endif()
install(DIRECTORY baselines docs integrations scripts suites DESTINATION ${share}
  USE_SOURCE_PERMISSIONS PATTERN setup EXCLUDE PATTERN test EXCLUDE PATTERN __pycache__ EXCLUDE)
foreach(script convert-model fetch-hellaswag fetch-model install-llama install-vulkan)
  file(GENERATE OUTPUT quantgate-${script}
    CONTENT "#!/bin/sh\nexec \"$(dirname \"$(realpath \"$0\")\")/../${share}/scripts/${script}\" \"$@\"\n")
  install(PROGRAMS ${PROJECT_BINARY_DIR}/quantgate-${script} DESTINATION bin)
endforeach()
install(DIRECTORY harness/worker/program DESTINATION ${share}/harness/worker)
install(FILES harness/worker/channel.h harness/worker/protocol.h DESTINATION ${share}/harness/worker)
install(FILES base/wire.h DESTINATION ${share}/base)
install(DIRECTORY model/catalog model/chat model/hub model/reference model/tools DESTINATION ${share}/model PATTERN __pycache__ EXCLUDE)
install(DIRECTORY cmake/cross-tools DESTINATION ${share}/cmake)
install(DIRECTORY quant/reproducer DESTINATION ${share}/quant)
install(FILES model/llama_api.h DESTINATION ${share}/model)
install(FILES quant/ggml_api.h DESTINATION ${share}/quant)
install(FILES CHANGELOG.md README.md DESTINATION ${share})

file(GENERATE OUTPUT completion.bash CONTENT "eval \"$(quantgate completion bash)\"\n")
install(FILES ${PROJECT_BINARY_DIR}/completion.bash
  DESTINATION share/bash-completion/completions RENAME quantgate)

configure_package_config_file(cmake/quantgateConfig.cmake.in quantgateConfig.cmake
  INSTALL_DESTINATION lib/cmake/quantgate)
write_basic_package_version_file(quantgateConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/quantgateConfig.cmake
  ${PROJECT_BINARY_DIR}/quantgateConfigVersion.cmake cmake/quantgateTests.cmake
  cmake/quantgateDiscover.cmake DESTINATION lib/cmake/quantgate)

if(SKBUILD)
  # find_package looks beside each folder of the PATH, and so in the environment's own share.
  file(GENERATE OUTPUT wheel/quantgateConfig.cmake CONTENT [[
file(GLOB own ${CMAKE_CURRENT_LIST_DIR}/../../../lib/python*/*-packages/quantgate/lib/cmake/quantgate)
include(${own}/quantgateConfig.cmake)
]])
  install(FILES ${PROJECT_BINARY_DIR}/wheel/quantgateConfig.cmake
    ${PROJECT_BINARY_DIR}/quantgateConfigVersion.cmake DESTINATION ${SKBUILD_DATA_DIR}/share/cmake/quantgate)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The quantgate project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Regression gate for quantization quality in llama.cpp")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++")  # the worker is compiled at run time
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3-venv, valgrind")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ccache, cmake, git, ninja-build")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
