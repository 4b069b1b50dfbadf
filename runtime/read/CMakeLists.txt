add_library(ds-read SHARED)
ds_add_sources(ds-read)
add_library(DataServices::read ALIAS ds-read)
target_include_directories(ds-read PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/tap/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ds-read PRIVATE DSConfig DSNet DSStore DSHdf5)
# HDF5 keeps a pointer to the Zstandard filter, so the library is never unloaded.
set(exports ${PROJECT_SOURCE_DIR}/runtime/tap/exports.map)
target_link_options(ds-read PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(ds-read PROPERTIES
  EXPORT_NAME read
  VERSION ${PROJECT_VERSION}
  SOVERSION 1
  LINK_DEPENDS ${exports})
