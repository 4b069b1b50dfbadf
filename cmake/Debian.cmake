# `cpack` makes a .deb of each component: dataservices, and dataservices-lammps if that is built.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
# The field is required, and only whoever hands the package out can fill it in.
set(CPACK_PACKAGE_CONTACT "Unspecified" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION
    "Operators written in C are compiled into a simulation's ranks, or into
staging servers that pull its output, merge statistics and write HDF5.")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
list(FILTER CPACK_COMPONENTS_ALL INCLUDE REGEX "^(dataservices|lammps)$")

# dpkg-shlibdeps sees neither what is loaded on demand nor what is run.
set(CPACK_DEBIAN_DATASERVICES_PACKAGE_DEPENDS "libfabric1 (>= 1.17)")
if(DS_TAP_ONLY)
  set(CPACK_DEBIAN_DATASERVICES_PACKAGE_NAME dataservices-tap)
  set(CPACK_DEBIAN_DATASERVICES_PACKAGE_CONFLICTS dataservices)
else()
  set(CPACK_DEBIAN_DATASERVICES_PACKAGE_NAME dataservices)
  # dpkg-shlibdeps can take this library for llvm-dev's, which has a link to it, and leave it out.
  if(NOT DS_STATIC_LLVM)
    string(APPEND CPACK_DEBIAN_DATASERVICES_PACKAGE_DEPENDS ", libllvm${LLVM_VERSION_MAJOR}")
  endif()
  if(MPI_C_LIBRARIES MATCHES mpich)
    string(APPEND CPACK_DEBIAN_DATASERVICES_PACKAGE_DEPENDS ", mpich")
  elseif(DS_MPI)
    string(APPEND CPACK_DEBIAN_DATASERVICES_PACKAGE_DEPENDS ", openmpi-bin")
  endif()
endif()
set(CPACK_DEBIAN_DATASERVICES_PACKAGE_RECOMMENDS "python3-numpy, pkg-config")

set(CPACK_DEBIAN_LAMMPS_PACKAGE_NAME dataservices-lammps)
set(CPACK_DEBIAN_LAMMPS_PACKAGE_DEPENDS
    "${CPACK_DEBIAN_DATASERVICES_PACKAGE_NAME} (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
include(CPack)
