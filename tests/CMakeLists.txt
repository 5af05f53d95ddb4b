find_package(GTest REQUIRED)
include(GoogleTest)

# Tests may include anything.
add_library(quantgate_all INTERFACE)
target_include_directories(quantgate_all INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(quantgate_all INTERFACE quantgate_cli)

# The gate itself.
function(add_gate name label build)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND sh -c
    "exec \"$0\" check --build \"$(scripts/install-llama ${build})\" \"$@\""
    $<TARGET_FILE:quantgate> ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} RUN_SERIAL ON)
endfunction()
add_gate(gate.current gate current)

# The other tests plant faults with LD_PRELOAD, in builds for Linux.
if(APPLE)
  add_gate(gate.metal gate current --device mtl0)
  file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
  add_executable(unit_tests ${sources})
  target_link_libraries(unit_tests PRIVATE quantgate_all GTest::gmock GTest::gtest_main)
  gtest_discover_tests(unit_tests)
  return()
endif()

add_library(plant_objects STATIC plants/kernels.cpp plants/models.cpp plants/quantizers.cpp
  plants/sessions.cpp)
set_target_properties(plant_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(plants SHARED $<TARGET_OBJECTS:plant_objects>)
target_compile_options(plant_objects PRIVATE -g -gdwarf-4 -fno-exceptions -fno-threadsafe-statics
  -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_options(plants PRIVATE -Wl,--as-needed)
target_link_libraries(plants PRIVATE ${CMAKE_DL_LIBS})

include(layers.cmake)

# The slowest tests have the label nightly, by which CI leaves them out.
set(slow
  Cached.ConcurrentRunsShareItWhileItIsCleared
  Cli.ACalibratedImatrixMatchesPyTorchsAndTravelsWithItsRun
  Cli.ACaseIsJudgedAloneAsItIsAmongOthers
  Cli.APassIsShortAndAFailureLeadsWithItsCause
  Cli.ARealModelsOutliersRaiseNoFalseAlarm
  Cli.ASearchFaultReplaysAtItsFirstTrial
  Cli.AnUploadIsHeldToItsOwnTokenizer
  Cli.CtestSkipsTheGroupsThatAnOlderBaselineCouldNotHave
  Cli.OneSuitesTroubleWithAnApiStopsNoOther
  Cli.SpeedIsReportedAndGatesOnlyWhenAsked
  Cli.TheForwardPassAgreesWithLlamaCppOnDistilgpt2
  Cli.TheWorkerLinksForMacOsAndItsLibrariesAreRead
  Cli.TheUsersModelGetsFurtherChunksWhileUndecided
  Cli.ZeroImportanceKills8224ButNot8606
  Publishing.NoPresetOfASoundModelIsAccused
  Served.OllamaIsScoredAndItsSilentCutIsNamed)
list(JOIN slow ":" slow)

foreach(kind unit cli)
  file(GLOB sources CONFIGURE_DEPENDS ${kind}/*.cpp)
  add_executable(${kind}_tests ${sources})
  target_compile_options(${kind}_tests PRIVATE -O0)
  set_target_properties(${kind}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
  target_link_libraries(${kind}_tests PRIVATE quantgate_all GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${kind}_tests TEST_FILTER "-InRepository.*:InWholeRepository.*:*.QuantgateExe*:*OnOtherCpus*:OnWindows.*:${slow}" NO_PRETTY_VALUES
    PROPERTIES LABELS ${kind} TIMEOUT 900)
endforeach()
gtest_discover_tests(cli_tests TEST_FILTER ${slow} PROPERTIES LABELS nightly TIMEOUT 900)
gtest_discover_tests(cli_tests TEST_FILTER "*.QuantgateExe*" PROPERTIES LABELS cli TIMEOUT 2400 COST 1000)
# These share one build tree, so they would only wait for each other.
gtest_discover_tests(cli_tests TEST_FILTER "InRepository.*-*.ThirtyNights*"
  PROPERTIES LABELS cli TIMEOUT 900 RESOURCE_LOCK build_tree COST 500)
gtest_discover_tests(cli_tests TEST_FILTER "*OnOtherCpus*:OnWindows.*:InWholeRepository.*:*.ThirtyNights*" NO_PRETTY_VALUES
  PROPERTIES LABELS nightly TIMEOUT 7200 RESOURCE_LOCK build_tree)
target_compile_definitions(cli_tests PRIVATE QUANTGATE_BINARY_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(cli_tests quantgate plants)

foreach(tool calibrate forward)
  add_executable(${tool} tools/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE quantgate_all)
endforeach()

add_executable(scoring_benchmark ../benchmarks/scoring.cpp)
target_link_libraries(scoring_benchmark PRIVATE quantgate_model quantgate_quant benchmark::benchmark)

# The parsers again, with sanitizers and as one file, which compiles fastest. What is not listed
# comes from the ordinary libraries, so there each parser must be an object of its own.
set(parsers base/table.cpp base/text.cpp harness/store/format_reader.cpp harness/store/upgrade.cpp harness/binaries/elf.cpp harness/binaries/pe.cpp
  harness/store/import.cpp harness/store/log.cpp harness/store/results_table.cpp harness/store/headings.cpp
  harness/config/suite.cpp model/corpus.cpp model/gguf.cpp model/imatrix.cpp model/kinship.cpp
  model/kld_file.cpp model/questions.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
set_source_files_properties(${parsers} DIRECTORY .. PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_executable(fuzz fuzz/fuzz.cpp ${parsers})
set_target_properties(fuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(fuzz PRIVATE -O0 -g1 -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(fuzz PRIVATE ${sanitizers})
target_link_libraries(fuzz PRIVATE quantgate_all headers::toml)
add_dependencies(fuzz plants)
add_test(NAME fuzz COMMAND fuzz)
set_tests_properties(fuzz PROPERTIES LABELS unit)

# For a few types on an old build, and through a runner on an AVX2 one. At night, both whole.
add_gate(gate.sample gate 9222 --types q4_0,q6_K)
add_gate(gate.native.sample gate native --runner env --types q4_0,q6_K)
add_gate(gate nightly 9222)
add_gate(gate.native nightly native --runner env)

function(add_nightly name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS nightly RUN_SERIAL ON TIMEOUT 14400)
endfunction()
foreach(toolchain gcc clang macos)
  add_nightly(toolchain.${toolchain}
    ${CMAKE_CURRENT_SOURCE_DIR}/toolchains/build ${toolchain} ${CMAKE_CURRENT_BINARY_DIR}/toolchains/${toolchain})
endforeach()
foreach(source built git)
  add_nightly(wheel.${source} ${CMAKE_CURRENT_SOURCE_DIR}/toolchains/wheel ${source})
endforeach()

add_test(NAME manual.options WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND sh -c
  "python3 tests/manual/options_page.py \"$0\" | diff docs/reference/options.md -" $<TARGET_FILE:quantgate>)
add_test(NAME manual.links COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/manual/links.py)
set_tests_properties(manual.options manual.links PROPERTIES LABELS unit)
add_nightly(manual.commands python3 ${CMAKE_CURRENT_SOURCE_DIR}/manual/commands.py ${PROJECT_BINARY_DIR})
