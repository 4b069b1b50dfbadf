ds_add_library(DSPlan CONTROL USES DSExec)
