add_executable(bench-respecialize Respecialize.cpp)
target_link_libraries(bench-respecialize PRIVATE DSStager DSJitStatic)

# The yardsticks are written for AVX2.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

add_executable(bench-kernels Cases.cpp Input.cpp Limits.cpp Main.cpp Plain.c Results.cpp Yardstick.cpp)
target_link_libraries(bench-kernels PRIVATE DataServices::tap DSJournal HDF5::HDF5 MPI::MPI_C m)
target_compile_definitions(bench-kernels PRIVATE
  DS_BENCH_OPERATORS="${CMAKE_CURRENT_SOURCE_DIR}/operators")
# The rivals get the instructions that a kernel gets.
set_source_files_properties(Limits.cpp Plain.c Yardstick.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-march=x86-64-v3;-fno-math-errno")
