find_library(DS_REAL_FABRIC fabric HINTS ${Fabric_LIBRARY_DIRS} REQUIRED)
add_library(strict-fabric MODULE StrictFabric.cpp)
set_target_properties(strict-fabric PROPERTIES
  OUTPUT_NAME fabric SUFFIX .so.1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(strict-fabric PRIVATE DS_REAL_FABRIC="${DS_REAL_FABRIC}")
target_include_directories(strict-fabric SYSTEM PRIVATE ${Fabric_INCLUDE_DIRS})
target_link_libraries(strict-fabric PRIVATE ${CMAKE_DL_LIBS})
