ds_add_library(DSStore FOLDERS catalog export read series write USES DSConfig DSReduce)
target_compile_definitions(DSStore PRIVATE DS_VERSION="${PROJECT_VERSION}")
target_link_libraries(DSStore PUBLIC DSHdf5 nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::Zstd Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS} ${HDF5_HL_LIBRARIES})

ds_add_library(DSImport IN import USES DSStore)
target_link_libraries(DSImport PRIVATE ZLIB::ZLIB ${CMAKE_DL_LIBS})
find_path(NETCDF_INCLUDE_DIR netcdf.h)
find_library(NETCDF_LIBRARY netcdf)
if(NETCDF_INCLUDE_DIR AND NETCDF_LIBRARY)
  # By the name that it has without its development files.
  file(REAL_PATH ${NETCDF_LIBRARY} netcdf_library)
  string(REGEX REPLACE "(\\.so\\.[0-9]+)[.0-9]*$" "\\1" netcdf_library ${netcdf_library})
  target_compile_definitions(DSImport PRIVATE DS_NETCDF_LIBRARY="${netcdf_library}")
  target_include_directories(DSImport SYSTEM PRIVATE ${NETCDF_INCLUDE_DIR})
else()
  message(STATUS "The netCDF library was not found, so netCDF files cannot be read")
endif()

add_library(DSHdf5 INTERFACE)
target_link_libraries(DSHdf5 INTERFACE HDF5::HDF5)
if(HDF5_IS_PARALLEL)
  target_link_libraries(DSHdf5 INTERFACE MPI::MPI_CXX)
endif()
