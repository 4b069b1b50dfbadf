add_executable(bench-peers Ours.cpp)
target_link_libraries(bench-peers PRIVATE DataServices::tap DataServices::read HDF5::HDF5 MPI::MPI_CXX)

# ADIOS2 brings an HDF5 of its own, so it has a program of its own.
if(EXISTS ${DS_ADIOS2_PREFIX}/include/adios2.h)
  add_executable(bench-peers-adios2 EXCLUDE_FROM_ALL Adios2.cpp)
  target_include_directories(bench-peers-adios2 SYSTEM PRIVATE ${DS_ADIOS2_PREFIX}/include)
  target_link_directories(bench-peers-adios2 PRIVATE ${DS_ADIOS2_PREFIX}/lib)
  target_link_libraries(bench-peers-adios2 PRIVATE adios2_cxx hdf5)
endif()
