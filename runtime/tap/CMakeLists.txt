ds_add_library(DSTapCore EXCEPT Api.cpp Handles.cpp PythonApi.cpp
  USES DSConfig DSJournal DSNet DSSched DSJitStatic)

# Applications often carry an LLVM of their own, so nothing but ds_* is exported.
add_library(ds-tap SHARED Api.cpp Handles.cpp PythonApi.cpp)
add_library(DataServices::tap ALIAS ds-tap)
target_include_directories(ds-tap PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ds-tap PRIVATE DSTapCore)
target_link_options(ds-tap PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ds-tap PROPERTIES
  EXPORT_NAME tap
  VERSION ${PROJECT_VERSION}
  SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(MPI_C_FOUND)
  add_subdirectory(phases)
endif()
