add_subdirectory(adios2)
if(DS_MPI AND NOT DS_TAP_ONLY)
  add_subdirectory(lammps)
endif()
