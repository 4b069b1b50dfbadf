ds_add_library(DSExec CONTROL USES DSConfig DSJitStatic DSMpi DSNet DSStore)
