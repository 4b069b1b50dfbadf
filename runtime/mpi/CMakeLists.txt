ds_add_library(DSMpi CONTROL USES DSConfig DSStore)

# For the libraries that call MPI themselves.
add_library(DSMpiCalls INTERFACE)
target_link_libraries(DSMpi PRIVATE DSMpiCalls)
if(DS_MPI)
  target_link_libraries(DSMpiCalls INTERFACE MPI::MPI_CXX)
  target_compile_definitions(DSMpi PRIVATE DS_MPIEXEC="${MPIEXEC_EXECUTABLE}")
else()
  target_compile_definitions(DSMpi PUBLIC DS_WITHOUT_MPI PRIVATE DS_MPIEXEC="mpiexec")
endif()
