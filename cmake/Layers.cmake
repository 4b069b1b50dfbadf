# A folder may link and include only those before it; scripts/layers.py checks the includes.
set(DS_LAYERS
    runtime/support runtime/model runtime/reduce abi dialect compiler
    runtime/journal runtime/config runtime/sched runtime/net runtime/device runtime/jit
    runtime/tap
    runtime/store runtime/read runtime/mpi runtime/exec runtime/plan runtime/offline
    runtime/pipeline runtime/stager runtime/launch
    bindings tools integrations)
# Those that DS_TAP_ONLY builds.
set(DS_TAP_LAYERS
    runtime/support runtime/model runtime/reduce abi
    runtime/journal runtime/config runtime/sched runtime/net runtime/device runtime/jit
    runtime/tap
    bindings integrations)

# ds_add_sources(TARGET [IN folder] [FOLDERS subfolder...] [ALONE file...] [EXCEPT file...])
#
# Adds every .cpp file of this folder, or of `folder`, and of the subfolders named. Most of the
# time goes on headers, so they are compiled as one file, but for those that must be ALONE.
function(ds_add_sources target)
  cmake_parse_arguments(ARG "" "IN" "FOLDERS;ALONE;EXCEPT" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND /*.cpp)
  cmake_path(APPEND ARG_IN *.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_IN} ${ARG_FOLDERS})
  foreach(file IN LISTS ARG_EXCEPT)
    list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${DS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
  if(ARG_ALONE)
    set_source_files_properties(${ARG_ALONE} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endfunction()

# ds_add_library(NAME [CONTROL] [USES ds-library...] [arguments of ds_add_sources])
#
# CONTROL code has no loop over records or bytes, so it gains nothing from more than -O1.
function(ds_add_library name)
  cmake_parse_arguments(ARG "CONTROL" "" "USES" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX MATCH "^(runtime/)?[^/]+" layer ${folder})
  list(FIND DS_LAYERS ${layer} depth)

  # Folders are added in order, so a library that does not exist yet is below.
  foreach(used IN LISTS ARG_USES)
    if(depth LESS 0 OR NOT TARGET ${used})
      message(FATAL_ERROR "${name} in ${layer} may not use ${used}")
    endif()
  endforeach()

  add_library(${name} STATIC)
  ds_add_sources(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  if(ARG_CONTROL)
    target_compile_options(${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  endif()
  # The fuzzers link these same libraries, which spares them a build of their own.
  if(DS_SANITIZE STREQUAL "address" AND DS_FUZZ AND layer MATCHES "^runtime/")
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer-no-link)
  elseif(DS_SANITIZE STREQUAL "thread" AND NOT layer MATCHES "^runtime/")
    # The compiler has one thread, and takes longest to build.
    set_target_properties(${name} PROPERTIES DS_UNSANITIZED ON)
  endif()
endfunction()
