add_library(DSCompilerTestSupport STATIC support/Harness.cpp)
target_link_libraries(DSCompilerTestSupport PUBLIC DSCompiler DSJit)
add_library(DSInterpreter STATIC)
ds_add_sources(DSInterpreter IN interpreter)
target_link_libraries(DSInterpreter PUBLIC DSFrontend DSJit)

ds_add_unit_test(compiler-unit IN unit USES DSCompilerTestSupport DSConfig)

add_library(DSDifferential STATIC)
ds_add_sources(DSDifferential IN differential EXCEPT differential/Main.cpp)
target_link_libraries(DSDifferential PUBLIC DSCompilerTestSupport DSInterpreter ${CMAKE_DL_LIBS})
add_executable(differential differential/Main.cpp)
target_link_libraries(differential PRIVATE DSDifferential)
find_program(DS_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_test(NAME differential COMMAND differential 0 500 ${DS_CLANG})
# A constant 0.0 / 0.0 that appears only once a loop of no trips is removed.
add_test(NAME differential-late-nan COMMAND differential 40664 1 ${DS_CLANG})

# The front end again, instrumented. Built only when asked for by name.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  get_target_property(frontend DSFrontend SOURCES)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_library(DSFrontendFuzzed OBJECT EXCLUDE_FROM_ALL ${frontend})
  set_target_properties(DSFrontendFuzzed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(DSFrontendFuzzed PUBLIC
    ${sanitizers} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  target_link_libraries(DSFrontendFuzzed PUBLIC DSAbi ${sanitizers})
  add_executable(fuzz-frontend EXCLUDE_FROM_ALL fuzz/FrontendFuzzer.cpp)
  target_link_libraries(fuzz-frontend PRIVATE DSFrontendFuzzed)
endif()
