pkg_check_modules(Lammps IMPORTED_TARGET liblammps)
if(NOT Lammps_FOUND)
  message(STATUS "LAMMPS was not found, so ds-lammps is not built")
  return()
endif()

add_executable(ds-lammps)
ds_add_sources(ds-lammps ALONE Main.cpp)
set_source_files_properties(Main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_include_directories(ds-lammps PRIVATE stand-in)
target_link_libraries(ds-lammps PRIVATE DSCommandLine DSConfig ds-tap PkgConfig::Lammps
  MPI::MPI_CXX)
set_target_properties(ds-lammps PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS ds-lammps DESTINATION bin COMPONENT lammps)
