ds_add_library(DSModel USES DSSupport)
