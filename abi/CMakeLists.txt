ds_add_library(DSAbi USES DSModel)
target_link_libraries(DSAbi PRIVATE PkgConfig::Sleef)
