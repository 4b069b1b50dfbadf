ds_add_library(DSReduce USES DSModel)
