# The one library for applications that is tied to an MPI.
add_library(ds-phases SHARED Pmpi.c)
add_library(DataServices::phases ALIAS ds-phases)
target_link_libraries(ds-phases PRIVATE ds-tap MPI::MPI_C)
set_target_properties(ds-phases PROPERTIES
  EXPORT_NAME phases
  VERSION ${PROJECT_VERSION}
  SOVERSION 1
  INSTALL_RPATH $ORIGIN)
