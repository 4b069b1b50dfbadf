ds_add_library(DSConvert SOURCES Convert.cpp NetCdf.cpp OpenPmd.cpp USES DSStore)
target_link_libraries(DSConvert PRIVATE DSHdf5 ${HDF5_HL_LIBRARIES})
set_source_files_properties(OpenPmd.cpp PROPERTIES
  COMPILE_DEFINITIONS DS_VERSION="${PROJECT_VERSION}")
