# Free of MLIR, so that it is quick to build, to lint and to fuzz.
ds_add_library(DSFrontend CONTROL USES DSAbi)
