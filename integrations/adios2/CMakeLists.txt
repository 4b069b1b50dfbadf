# Not through ADIOS2's own package, which would bring its MPI and HDF5 into this project's search.
set(DS_ADIOS2_PREFIX ${PROJECT_BINARY_DIR}/adios2 CACHE PATH "Where to look for ADIOS2 first")
find_path(adios2_include adios2/plugin/PluginEngineInterface.h NO_CACHE
          HINTS ${DS_ADIOS2_PREFIX}/include)
if(adios2_include)
  file(STRINGS ${adios2_include}/adios2/common/ADIOSConfig.h adios2_fits
       REGEX "define ADIOS2_VERSION_STR +\"2\\.12\\.")
  foreach(part cxx core)
    find_library(adios2_${part} adios2_${part} NO_CACHE
                 HINTS ${adios2_include}/../lib ${adios2_include}/../lib64)
  endforeach()
endif()
if(NOT adios2_fits OR NOT adios2_cxx OR NOT adios2_core)
  message(STATUS "ADIOS2 2.12 was not found, so its plugin engine is not built")
  return()
endif()

add_library(ds-adios2 MODULE)
ds_add_sources(ds-adios2)
target_include_directories(ds-adios2 PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(ds-adios2 SYSTEM PRIVATE ${adios2_include})
target_link_libraries(ds-adios2 PRIVATE ds-tap ${adios2_cxx} ${adios2_core})
# Its taps live until the process ends, whenever ADIOS2 unloads it.
target_link_options(ds-adios2 PRIVATE LINKER:-z,nodelete)
# An application in C or Fortran has not loaded ADIOS2's C++ library.
cmake_path(GET adios2_cxx PARENT_PATH adios2_folder)
set_target_properties(ds-adios2 PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH "$ORIGIN;${adios2_folder}")
install(TARGETS ds-adios2 DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT adios2)
