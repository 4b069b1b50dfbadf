find_package(GTest REQUIRED)
# Tests take longer to optimize than to run.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O1>)

# ds_add_unit_test(NAME USES library... [arguments of ds_add_sources])
function(ds_add_unit_test name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  add_executable(${name})
  ds_add_sources(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  if(DS_SANITIZE)
    set_tests_properties(${name} PROPERTIES TIMEOUT 7200)
  else()
    set_tests_properties(${name} PROPERTIES TIMEOUT 1200)
  endif()
endfunction()

find_program(DS_PYTHON python3 HINTS /usr/bin REQUIRED)
add_subdirectory(sanitize)
find_program(DS_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit
  COMMAND ${DS_PYTHON} ${DS_LIT} -v -j 1 --show-unsupported ${CMAKE_CURRENT_BINARY_DIR})
# Only a folder that is named has its conftest.py read before the tests are dealt out.
add_test(NAME pytest COMMAND ${DS_PYTHON} -B -m pytest -n 2 test/run
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
# The longest starts first.
set_tests_properties(pytest PROPERTIES COST 10000 ENVIRONMENT DS_TEST_BUILD=${PROJECT_BINARY_DIR})

add_subdirectory(compiler)
add_subdirectory(device)
add_subdirectory(fabric)
add_subdirectory(fuzz)
add_subdirectory(unit)
