# quantgate_add_tests([BUILD dir] [BASELINE dir] [SUITE name|file] [PREFIX name] [THREADS n]
#                     [LABELS label...] [ARGS option...])
#
# Registers a test for each suite and type, and a target PREFIX-accept that writes the baseline.
# docs/tasks/ctest.md describes the arguments.

set_property(GLOBAL PROPERTY QUANTGATE_DISCOVERY "${CMAKE_CURRENT_LIST_DIR}/quantgateDiscover.cmake")

# llama.cpp does this only where it builds its common library, and ctest would then find no test.
enable_testing()

function(quantgate_add_tests)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" "BUILD;BASELINE;SUITE;PREFIX;THREADS" "LABELS;ARGS")
  if(ARG_UNPARSED_ARGUMENTS OR ARG_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "quantgate_add_tests: unknown or empty arguments: "
      "${ARG_UNPARSED_ARGUMENTS} ${ARG_KEYWORDS_MISSING_VALUES}")
  endif()
  set(default_BUILD "${CMAKE_BINARY_DIR}")
  set(default_BASELINE quantgate-baselines)
  set(default_SUITE quick)
  set(default_PREFIX quantgate)
  set(default_THREADS 1)
  set(default_LABELS main)
  foreach(name BUILD BASELINE SUITE PREFIX THREADS LABELS)
    set(${name} "${default_${name}}")
    if(DEFINED ARG_${name})
      set(${name} "${ARG_${name}}")
    endif()
  endforeach()
  get_filename_component(BUILD "${BUILD}" ABSOLUTE)
  get_filename_component(BASELINE "${BASELINE}" ABSOLUTE)
  if(SUITE MATCHES "[./]")
    get_filename_component(SUITE "${SUITE}" ABSOLUTE)
  endif()
  get_target_property(program quantgate::quantgate IMPORTED_LOCATION)
  get_property(discovery GLOBAL PROPERTY QUANTGATE_DISCOVERY)
  set(selection --build "${BUILD}" --suite "${SUITE}" ${ARG_ARGS})

  # Types are known only once llama.cpp is built, so ctest asks for them each time that it starts.
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${PREFIX}-tests.cmake")
  file(WRITE "${script}" "")
  foreach(name program selection BASELINE ARG_BASELINE PREFIX THREADS LABELS)
    file(APPEND "${script}" "set(${name} [==[${${name}}]==])\n")
  endforeach()
  file(APPEND "${script}" "include([==[${discovery}]==])\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}")

  add_custom_target(${PREFIX}-accept
    COMMAND "${program}" accept ${selection} --baseline "${BASELINE}"
    USES_TERMINAL VERBATIM)
  if(TARGET llama)
    add_dependencies(${PREFIX}-accept llama)
  endif()
endfunction()
