add_library(DSCompilerTestSupport STATIC support/Harness.cpp)
target_link_libraries(DSCompilerTestSupport PUBLIC DSCompiler)

ds_add_unit_test(compiler-unit
  SOURCES unit/FeatureTest.cpp unit/KernelTest.cpp unit/LanguageTest.cpp
          unit/SafetyTest.cpp unit/StdlibTest.cpp unit/TuningTest.cpp
  USES DSCompilerTestSupport DSConfig)
ds_precompile(compiler-unit test/compiler/unit/Common.h)

add_executable(differential
  differential/Cases.cpp
  differential/ClangOracle.cpp
  differential/Main.cpp
  differential/OperatorGenerator.cpp)
target_link_libraries(differential PRIVATE DSCompilerTestSupport DSInterpreter ${CMAKE_DL_LIBS})
find_program(DS_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_test(NAME differential COMMAND differential 0 500 ${DS_CLANG})
# A constant 0.0 / 0.0 that appears only once a loop of no trips is removed.
add_test(NAME differential-late-nan COMMAND differential 40664 1 ${DS_CLANG})

# The front end again, instrumented. Built only when asked for by name.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  get_target_property(frontend DSFrontend SOURCES)
  list(TRANSFORM frontend PREPEND ${PROJECT_SOURCE_DIR}/compiler/frontend/)
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_library(DSFrontendFuzzed OBJECT EXCLUDE_FROM_ALL ${frontend})
  set_target_properties(DSFrontendFuzzed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(DSFrontendFuzzed PUBLIC
    ${sanitizers} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  target_link_libraries(DSFrontendFuzzed PUBLIC DSJit ${sanitizers})
  add_executable(fuzz-frontend EXCLUDE_FROM_ALL fuzz/FrontendFuzzer.cpp)
  target_link_libraries(fuzz-frontend PRIVATE DSFrontendFuzzed)
endif()
