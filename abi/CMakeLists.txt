ds_add_library(DSAbi USES DSReduce)
target_link_libraries(DSAbi PRIVATE PkgConfig::Sleef)
