set(DS_LAMMPS_LIBRARY "" CACHE FILEPATH "liblammps, if pkg-config does not know it")
set(DS_LAMMPS_HEADERS "" CACHE PATH "The folder with that library's C++ headers")

if(DS_LAMMPS_LIBRARY)
  # Our sources include <lammps/...>, whatever the folder is named.
  set(include_folder ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${include_folder})
  if(DS_LAMMPS_HEADERS)
    file(CREATE_LINK ${DS_LAMMPS_HEADERS} ${include_folder}/lammps SYMBOLIC)
  endif()
  if(NOT EXISTS "${DS_LAMMPS_HEADERS}/lammps.h")
    message(WARNING "DS_LAMMPS_HEADERS names no folder with lammps.h, so ds-lammps is not built")
    return()
  endif()
  add_library(Lammps UNKNOWN IMPORTED)
  set_target_properties(Lammps PROPERTIES
    IMPORTED_LOCATION ${DS_LAMMPS_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${include_folder})
  set(lammps Lammps)
  cmake_path(GET DS_LAMMPS_LIBRARY PARENT_PATH library_folder)
else()
  pkg_check_modules(Lammps IMPORTED_TARGET liblammps)
  if(NOT Lammps_FOUND)
    message(STATUS "LAMMPS was not found, so ds-lammps is not built")
    return()
  endif()
  set(lammps PkgConfig::Lammps)
endif()

# LAMMPS promises nothing about its C++ classes, so no version number says whether they fit.
try_compile(lammps_fits
  SOURCE_FROM_FILE Probe.cpp ${CMAKE_CURRENT_SOURCE_DIR}/Probe.cpp.in
  CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${CMAKE_CURRENT_SOURCE_DIR};${CMAKE_CURRENT_SOURCE_DIR}/stand-in"
  LINK_LIBRARIES ${lammps} MPI::MPI_CXX
  OUTPUT_VARIABLE why NO_CACHE)
if(NOT lammps_fits)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/probe.log "${why}")
  message(WARNING "This LAMMPS lacks something that ds-lammps needs, so ds-lammps is not built. "
                  "See ${CMAKE_CURRENT_BINARY_DIR}/probe.log, and docs/lammps.md.")
  return()
endif()

add_executable(ds-lammps)
ds_add_sources(ds-lammps ALONE Main.cpp)
set_source_files_properties(Main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_include_directories(ds-lammps PRIVATE stand-in)
target_link_libraries(ds-lammps PRIVATE DSCommandLine DSConfig ds-tap ${lammps} MPI::MPI_CXX)
set_property(TARGET ds-lammps PROPERTY
  INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR} ${library_folder})
install(TARGETS ds-lammps DESTINATION bin COMPONENT lammps)
