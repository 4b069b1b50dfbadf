# What an application builds against. Programs install themselves.
include(CMakePackageConfigHelpers)

install(TARGETS ds-tap EXPORT DataServices)
install(DIRECTORY runtime/tap/include/ TYPE INCLUDE)
if(TARGET ds-phases)
  install(TARGETS ds-phases EXPORT DataServices)
endif()
if(NOT DS_TAP_ONLY)
  install(TARGETS ds-read ds-plugin EXPORT DataServices)
  install(DIRECTORY runtime/read/include/ runtime/pipeline/include/ TYPE INCLUDE)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/DataServices)
install(EXPORT DataServices NAMESPACE DataServices:: DESTINATION ${package_dir}
        FILE DataServicesConfig.cmake)
write_basic_package_version_file(DataServicesConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/DataServicesConfigVersion.cmake DESTINATION ${package_dir})

# Paths in the .pc file start from the file itself, so the prefix can be chosen
# at install time, and moved afterwards.
file(RELATIVE_PATH DS_PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(ds_install_pkg_config library purpose)
  cmake_parse_arguments(PC "" "REQUIRES;SUBFOLDER" "" ${ARGN})
  configure_file(cmake/library.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
ds_install_pkg_config(ds-tap "through which an application writes steps")
if(NOT DS_TAP_ONLY)
  ds_install_pkg_config(ds-read "that reads steps, for restarts and analysis")
endif()
if(DS_FORTRAN)
  ds_install_pkg_config(ds-fortran "through which a Fortran application writes steps"
                        REQUIRES ds-tap SUBFOLDER /dataservices)
endif()
if(TARGET ds-fortran-read)
  ds_install_pkg_config(ds-fortran-read "through which a Fortran application reads steps"
                        REQUIRES "ds-fortran ds-read" SUBFOLDER /dataservices)
endif()
