ds_add_library(DSSched USES DSConfig)
