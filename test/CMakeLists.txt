find_package(GTest REQUIRED)
# Tests take longer to optimize than to run.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O1>)

# ds_add_unit_test(NAME SOURCES file... USES library...)
function(ds_add_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

find_program(DS_PYTHON python3 HINTS /usr/bin REQUIRED)
find_program(DS_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${DS_PYTHON} ${DS_LIT} -v --show-unsupported ${CMAKE_CURRENT_BINARY_DIR})

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/compiler/CMakeLists.txt)
  add_subdirectory(compiler)
endif()
add_subdirectory(fabric)
add_subdirectory(unit)
