add_executable(bench-links Exchange.c)
target_link_libraries(bench-links PRIVATE DataServices::tap MPI::MPI_C)
