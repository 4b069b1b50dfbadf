if(HDF5_IS_PARALLEL)
  add_executable(bench-checkpoint Main.cpp)
  target_link_libraries(bench-checkpoint PRIVATE DataServices::tap HDF5::HDF5 MPI::MPI_CXX)
endif()
