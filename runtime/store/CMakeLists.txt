ds_add_library(DSStore FOLDERS catalog export read series write USES DSConfig DSReduce)
target_compile_definitions(DSStore PRIVATE DS_VERSION="${PROJECT_VERSION}")
target_link_libraries(DSStore PUBLIC DSHdf5 nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::Zstd Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS} ${HDF5_HL_LIBRARIES})

ds_add_library(DSImport IN import USES DSStore)
target_link_libraries(DSImport PRIVATE ZLIB::ZLIB ${CMAKE_DL_LIBS})
find_path(NETCDF_INCLUDE_DIR netcdf.h)
find_library(NETCDF_LIBRARY netcdf)
if(NETCDF_INCLUDE_DIR AND NETCDF_LIBRARY)
  # It is loaded on demand through a module that links it, so that packaging tools see the need.
  file(CONFIGURE OUTPUT NetCdf.c CONTENT
       "#include <netcdf.h>\nconst char *ds_netcdf_version(void) { return nc_inq_libvers(); }\n")
  add_library(ds-netcdf MODULE ${CMAKE_CURRENT_BINARY_DIR}/NetCdf.c)
  target_include_directories(ds-netcdf SYSTEM PRIVATE ${NETCDF_INCLUDE_DIR})
  target_link_libraries(ds-netcdf PRIVATE ${NETCDF_LIBRARY})
  set_target_properties(ds-netcdf PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${DS_LIBEXEC_DIR})
  install(TARGETS ds-netcdf DESTINATION ${DS_LIBEXEC_DIR})
  add_dependencies(DSImport ds-netcdf)
  target_compile_definitions(DSImport PRIVATE DS_NETCDF_LIBRARY="$<TARGET_FILE_NAME:ds-netcdf>")
  target_include_directories(DSImport SYSTEM PRIVATE ${NETCDF_INCLUDE_DIR})
else()
  message(STATUS "The netCDF library was not found, so netCDF files cannot be read")
endif()

add_library(DSHdf5 INTERFACE)
target_link_libraries(DSHdf5 INTERFACE HDF5::HDF5)
if(HDF5_IS_PARALLEL)
  target_link_libraries(DSHdf5 INTERFACE MPI::MPI_CXX)
endif()
