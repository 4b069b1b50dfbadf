# A folder may use only the folders before it in this list.
set(DS_LAYERS
    runtime/format runtime/journal runtime/config runtime/sched runtime/net runtime/jit runtime/tap
    runtime/phases
    dialect compiler
    runtime/store runtime/read runtime/convert runtime/pipeline runtime/collective
    runtime/stages runtime/stager runtime/job
    runtime/report
    bindings tools)
# Those that DS_TAP_ONLY builds.
set(DS_TAP_LAYERS
    runtime/format runtime/journal runtime/config runtime/sched runtime/net runtime/jit runtime/tap
    bindings)
if(MPI_C_FOUND)
  list(APPEND DS_TAP_LAYERS runtime/phases)
endif()

# Most of a file's compile time goes on the headers that its whole folder includes.
# Each is a path from the project's root, or a <system header>.
function(ds_precompile target)
  if(ARGN)
    list(TRANSFORM ARGN REPLACE "^[^<].*" "${PROJECT_SOURCE_DIR}/\\0")
    target_precompile_headers(${target} PRIVATE <algorithm> ${ARGN})
    # With times in it, ccache would take each precompiled header for a new one.
    target_compile_options(${target} PRIVATE
      "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  endif()
endfunction()

# ds_add_library(NAME SOURCES file... [PRECOMPILES header...] [USES ds-library...])
function(ds_add_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PRECOMPILES;USES" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX MATCH "^(runtime/)?[^/]+" layer ${folder})
  list(FIND DS_LAYERS ${layer} depth)

  # Folders are added in order, so a library that does not exist yet is below.
  foreach(used IN LISTS ARG_USES)
    if(depth LESS 0 OR NOT TARGET ${used})
      message(FATAL_ERROR "${name} in ${layer} may not use ${used}")
    endif()
  endforeach()

  add_library(${name} STATIC ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  ds_precompile(${name} ${ARG_PRECOMPILES})
  # The fuzzers link these same libraries, which spares them a build of their own.
  if(DS_SANITIZE STREQUAL "address" AND layer MATCHES "^runtime/")
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer-no-link)
  elseif(DS_SANITIZE STREQUAL "thread" AND NOT layer MATCHES "^runtime/")
    # The compiler has one thread, and takes longest to build.
    set_target_properties(${name} PROPERTIES DS_UNSANITIZED ON)
  endif()
endfunction()
