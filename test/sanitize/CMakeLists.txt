# A program can load instrumented libraries only if it has the sanitizer's runtime. So the tests
# get such a Python, and a `cc` and a `c++` that make such programs.
add_executable(sanitized-python EXCLUDE_FROM_ALL Python.c)
if(NOT DS_SANITIZE)
  return()
endif()

pkg_check_modules(Python REQUIRED IMPORTED_TARGET python3-embed)
# ASan looks for the C++ library's functions only once, as it starts.
target_link_libraries(sanitized-python PRIVATE PkgConfig::Python -Wl,--no-as-needed stdc++)
set_target_properties(sanitized-python PROPERTIES EXCLUDE_FROM_ALL OFF LINKER_LANGUAGE CXX)
set(DS_PYTHON $<TARGET_FILE:sanitized-python> PARENT_SCOPE)

list(JOIN sanitizers " " flags)
set(compiler ${CMAKE_C_COMPILER})
configure_file(cc.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cc @ONLY)
set(compiler ${CMAKE_CXX_COMPILER})
configure_file(cc.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/c++ @ONLY)
file(CREATE_LINK sanitized-python ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/python3 SYMBOLIC)
