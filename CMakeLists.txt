cmake_minimum_required(VERSION 3.25)
project(DataServices VERSION 0.1.0 LANGUAGES C CXX)

option(DS_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(DS_WERROR "Treat warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

foreach(layer IN LISTS DS_LAYERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()
add_subdirectory(stdlib)

if(DS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
