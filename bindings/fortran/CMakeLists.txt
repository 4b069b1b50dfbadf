if(NOT DS_FORTRAN)
  return()
endif()

# Descriptors differ from one Fortran compiler to the next. The header is copied out, since the
# others in its folder would hide the C compiler's own.
cmake_path(GET CMAKE_Fortran_COMPILER PARENT_PATH compiler_folder)
find_file(DS_FORTRAN_BINDING ISO_Fortran_binding.h REQUIRED NO_CMAKE_FIND_ROOT_PATH
  HINTS ${CMAKE_Fortran_IMPLICIT_LINK_DIRECTORIES} ${compiler_folder}/..
  PATH_SUFFIXES include include/flang)
configure_file(${DS_FORTRAN_BINDING} include/ISO_Fortran_binding.h COPYONLY)

# ds_add_fortran(NAME MODULE CALLS WITH_MPI): the library ds-NAME, or DataServices::NAME.
function(ds_add_fortran name module calls with_mpi)
  add_library(ds-${name} STATIC ${calls} ${module}.F90)
  add_library(DataServices::${name} ALIAS ds-${name})
  target_include_directories(ds-${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
  target_include_directories(ds-${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/dataservices>)
  set_target_properties(ds-${name} PROPERTIES
    EXPORT_NAME ${name}
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
  if(MPI_Fortran_HAVE_F08_MODULE)
    target_sources(ds-${name} PRIVATE ${with_mpi})
    target_compile_definitions(ds-${name} PRIVATE DS_WITH_MPI)
    target_include_directories(ds-${name} PRIVATE
      ${MPI_Fortran_INCLUDE_DIRS} ${MPI_Fortran_MODULE_DIR})
  endif()

  install(TARGETS ds-${name} EXPORT DataServices)
  # Not in include/ itself: pkg-config drops -I/usr/include, where Fortran compilers do not look.
  install(FILES ${PROJECT_BINARY_DIR}/include/${module}.mod
          DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dataservices)
endfunction()

ds_add_fortran(fortran dataservices Calls.c with_mpi.f90)
target_link_libraries(ds-fortran PUBLIC ds-tap)
# Apart, since only reading needs HDF5.
if(NOT DS_TAP_ONLY)
  ds_add_fortran(fortran-read dataservices_read ReadCalls.c read_with_mpi.f90)
  target_link_libraries(ds-fortran-read PUBLIC ds-fortran ds-read)
endif()
