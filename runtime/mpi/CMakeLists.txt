ds_add_library(DSMpi CONTROL USES DSConfig DSStore)
target_link_libraries(DSMpi PRIVATE MPI::MPI_CXX)
target_compile_definitions(DSMpi PRIVATE DS_MPIEXEC="${MPIEXEC_EXECUTABLE}")
