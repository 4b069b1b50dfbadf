# What an application builds against. Programs install themselves.
include(CMakePackageConfigHelpers)

install(TARGETS ds-tap EXPORT DataServices)
install(DIRECTORY runtime/tap/include/ TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/DataServices)
install(EXPORT DataServices NAMESPACE DataServices:: DESTINATION ${package_dir}
        FILE DataServicesConfig.cmake)
write_basic_package_version_file(DataServicesConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/DataServicesConfigVersion.cmake DESTINATION ${package_dir})

# Paths in the .pc file start from the file itself, so the prefix can be chosen
# at install time, and moved afterwards.
file(RELATIVE_PATH DS_PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ds-tap.pc.in ds-tap.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ds-tap.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
