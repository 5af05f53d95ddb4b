# Read by ctest, with the variables that quantgate_add_tests has set.

cmake_policy(PUSH)
cmake_policy(VERSION 3.16)

# Until the tree has a baseline of its own, the shipped one serves.
if(ARG_BASELINE OR EXISTS "${BASELINE}")
  list(APPEND selection --baseline "${BASELINE}")
endif()

execute_process(COMMAND "${program}" list groups ${selection}
  OUTPUT_VARIABLE groups ERROR_QUIET RESULT_VARIABLE status)
execute_process(COMMAND "${program}" list devices ${selection} OUTPUT_VARIABLE devices ERROR_QUIET)
string(REGEX MATCHALL "[^\n]+" groups "${groups}")
string(REGEX MATCHALL "cpu-[^\n]+" variants "${devices}")
list(LENGTH groups count)

function(quantgate_add_group name family type labels)
  add_test("${name}" "${program}" check ${selection} --group "${family}/${type}"
    --threads "${THREADS}" ${ARGN})
  set_tests_properties("${name}" PROPERTIES
    LABELS "${PREFIX};${family};${type};${LABELS};${labels}" PROCESSORS "${THREADS}"
    SKIP_REGULAR_EXPRESSION "quantgate: nothing was (measured, as this group cannot apply here|judged, as the baseline predates this group)")
endfunction()

if(NOT status EQUAL 0 OR count EQUAL 0)
  # With no tests, ctest would pass. So the shipped baseline's groups stand in, and whichever of them
  # is asked for fails with the reason.
  file(GLOB tables "${CMAKE_CURRENT_LIST_DIR}/../../../share/quantgate/baselines/[kmq]*.csv")
  set(names "")
  foreach(table IN LISTS tables)
    file(STRINGS "${table}" rows REGEX "/(format|matmul/exact|paths),")
    list(TRANSFORM rows REPLACE "^([a-z]+)/[^,]*,([^,]*),.*" "\\1/\\2")
    list(APPEND names ${rows})
  endforeach()
  string(TOLOWER "${names}" groups)
  list(REMOVE_DUPLICATES groups)
endif()
foreach(group IN LISTS groups)
  string(REPLACE "/" ";" group "${group}")
  list(GET group 0 family)
  list(GET group 1 type)
  quantgate_add_group("${PREFIX}.${family}.${type}" "${family}" "${type}" "")
  foreach(variant IN LISTS variants)
    if(family STREQUAL "kernels" AND NOT "--device" IN_LIST selection)
      quantgate_add_group("${PREFIX}.${family}.${type}.${variant}" "${family}" "${type}" "${variant}"
        --device "${variant}")
    endif()
  endforeach()
endforeach()

cmake_policy(POP)
