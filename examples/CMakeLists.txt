foreach(example heat pic)
  add_executable(${example} ${example}/${example}.c)
  target_link_libraries(${example} PRIVATE DataServices::tap DataServices::read MPI::MPI_C m)
endforeach()

pkg_check_modules(Lammps IMPORTED_TARGET liblammps)
if(NOT Lammps_FOUND)
  message(STATUS "LAMMPS was not found, so the melt example is not built")
  return()
endif()

add_executable(melt melt/melt.c)
target_link_libraries(melt PRIVATE DataServices::tap PkgConfig::Lammps MPI::MPI_C)
