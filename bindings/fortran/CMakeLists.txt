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

add_library(ds-fortran STATIC Calls.c dataservices.F90)
add_library(DataServices::fortran ALIAS ds-fortran)
target_include_directories(ds-fortran SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_include_directories(ds-fortran PUBLIC
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/dataservices>)
target_link_libraries(ds-fortran PUBLIC ds-tap)
set_target_properties(ds-fortran PROPERTIES
  EXPORT_NAME fortran
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
if(MPI_Fortran_HAVE_F08_MODULE)
  target_sources(ds-fortran PRIVATE with_mpi.f90)
  target_compile_definitions(ds-fortran PRIVATE DS_WITH_MPI)
  target_include_directories(ds-fortran PRIVATE
    ${MPI_Fortran_INCLUDE_DIRS} ${MPI_Fortran_MODULE_DIR})
endif()

install(TARGETS ds-fortran EXPORT DataServices)
# Not in include/ itself: pkg-config drops -I/usr/include, where Fortran compilers do not look.
install(FILES ${PROJECT_BINARY_DIR}/include/dataservices.mod
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dataservices)
