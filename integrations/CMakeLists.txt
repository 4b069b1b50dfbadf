add_subdirectory(adios2)
if(NOT DS_TAP_ONLY)
  add_subdirectory(lammps)
endif()
