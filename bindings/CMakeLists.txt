add_subdirectory(adios2)
add_subdirectory(fortran)
add_subdirectory(python)
