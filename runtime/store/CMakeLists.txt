ds_add_library(DSStore FOLDERS catalog export read series write USES DSConfig DSReduce)
target_compile_definitions(DSStore PRIVATE DS_VERSION="${PROJECT_VERSION}")
target_link_libraries(DSStore PUBLIC DSHdf5 nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::Zstd Threads::Threads ZLIB::ZLIB ${HDF5_HL_LIBRARIES})

add_library(DSHdf5 INTERFACE)
target_link_libraries(DSHdf5 INTERFACE HDF5::HDF5)
if(HDF5_IS_PARALLEL)
  target_link_libraries(DSHdf5 INTERFACE MPI::MPI_CXX)
endif()
